import assert from "node:assert/strict";
import { test } from "node:test";

import { ConflictError, NotFoundError, type Session } from "tabledex";

import { client, eventually } from "./support/index.js";

const { sessions } = client;
const textOf = (session: Session | undefined) => session && new TextDecoder().decode(session.data);

test("a session is saved under its etag, and stays destroyed", async () => {
  const created = await sessions.create("one");
  const saved = await sessions.save({ ...created, data: "two" });
  await assert.rejects(sessions.save(created), ConflictError);
  assert.equal(textOf(await sessions.load(created.id)), "two");

  await sessions.destroy(saved.id);
  await assert.rejects(sessions.save(saved), NotFoundError);
  await assert.rejects(sessions.touch(saved), NotFoundError);
  assert.equal(await sessions.load(saved.id), undefined);
});

test("a lock keeps others out until a save or a touch", async () => {
  const { id } = await sessions.create("one");
  const hold = 600_000;
  const first = await sessions.lock(id, { hold });
  assert.ok(first);
  await assert.rejects(sessions.lock(id, { hold }), { reason: "LOCKED" });
  const waiting = sessions.lock(id, { hold, wait: 60_000 });
  await sessions.save({ ...first, data: "two" });
  const second = await waiting;
  assert.ok(second);
  assert.equal(textOf(second), "two");
  await sessions.touch(second);
  assert.ok(await sessions.lock(id, { hold }));
});

test("regenerating moves the data and ends the old id", async () => {
  const old = await sessions.create("cart");
  const moved = await sessions.regenerate(old);
  assert.equal(await sessions.load(old.id), undefined);
  assert.equal(textOf(await sessions.load(moved.id)), "cart");
  assert.equal(textOf(await sessions.save(moved)), "cart");
});

test("a session ends when idle, and at its lifetime however much it is used", async () => {
  const idle = await sessions.create("", { idleTimeout: 100 });
  await eventually(async () => !(await sessions.load(idle.id, { peek: true })));
  const busy = await sessions.create("", { idleTimeout: 600_000, lifetime: 100 });
  await eventually(async () => !(await sessions.load(busy.id)));
});
