import assert from "node:assert/strict";
import { test } from "node:test";

import { field, model, Temporal, where } from "tabledex";

import { checkEdges, writeEdges } from "./support/edges.js";
import { client, create, ids, uniqueModel } from "./support/index.js";

const fields = {
  text: field.string(),
  flag: field.bool(),
  small: field.int32(),
  big: field.int64(),
  real: field.double(),
  price: field.decimal(),
  moment: field.timestamp(),
  token: field.uuid(),
  data: field.bytes(),
  sizes: field.int64().list(),
  extra: field.json(),
};

test("the shared edge values read back exactly", async () => {
  assert.equal(await writeEdges(client), await checkEdges(client, "typescript"));
});

test("a value that would be altered is refused by its field's name", async () => {
  const things = await create(fields);
  const cycle: unknown[] = [];
  cycle.push(cycle);
  const refused: Record<keyof typeof fields, unknown[]> = {
    text: [5, "half \ud83d"],
    flag: ["false", 0],
    small: [1.5, 2 ** 31, NaN, "1"],
    big: [2 ** 53, 2n ** 63n, 0.5],
    real: [9007199254740993n, "1"],
    price: [0.1, "1".repeat(30), "0." + "1".repeat(29), "1,5"],
    moment: [new Date(NaN), "2020-01-01", 0, Temporal.Instant.from("+010000-01-01T00:00:00Z")],
    token: ["not-a-uuid"],
    data: ["text", [1, 2]],
    sizes: [1n, [1n, null], new Array(2)],
    extra: [{ n: NaN }, { n: 1n }, [undefined], { at: new Date() }, new Map(), () => 1, cycle],
  };
  for (const [name, values] of Object.entries(refused)) {
    for (const value of values) {
      await assert.rejects(things.save({ [name]: value }), { name: "TabledexError", message: new RegExp(name) });
    }
  }
  assert.equal(await things.count(), 0);
});

test("half of a surrogate pair is refused in any name, and does not become another's", async () => {
  const things = await create(fields);
  await things.save({ id: "\ufffd" });
  const half = "\ud83d";
  for (const attempt of [
    () => things.get(half),
    () => things.delete(half),
    () => things.put({ id: half }),
    () => things.put({ id: "a", partition: half }),
    () => things.count({ example: { id: half } }),
    () => things.count({ filter: where`id eq ${half}` }),
    () => client.container("files").stat(half),
    () => client.container("files").upload("a", half),
    () => client.sessions.load(half),
    () => client.forTenant(half),
  ]) {
    await assert.rejects(async () => attempt(), /surrogate/);
  }
  assert.deepEqual(ids(await things.find().toArray()), ["\ufffd"]);
});

test("a Date, a safe integer and a Buffer are accepted, and read back as the exact types", async () => {
  const things = await create(fields);
  const moment = new Date("1969-12-31T23:59:59.250Z");
  const saved = await things.save({ moment, big: 12, sizes: [1, 2n], data: Buffer.from([255]) });
  assert.equal(saved.moment?.toString(), "1969-12-31T23:59:59.25Z");
  assert.deepEqual([saved.big, saved.sizes, saved.data], [12n, [1n, 2n], Uint8Array.of(255)]);
});

test("saving what was read changes no other field", async () => {
  const things = await create(fields);
  const moment = Temporal.Instant.from("2020-01-01T00:00:00.123456789Z");
  const { id } = await things.save({ moment, big: 9007199254740993n, price: "-0.50", real: -0, text: "00123" });
  const again = await things.update(id, (thing) => void (thing.flag = true));
  assert.equal(again.moment?.epochNanoseconds, moment.epochNanoseconds);
  assert.deepEqual([again.big, again.price, again.real, again.text], [9007199254740993n, "-0.50", -0, "00123"]);
});

test("json is parsed unless a number would be rounded", async () => {
  const Text = uniqueModel({ extra: field.jsonText() });
  const texts = client.collection(Text);
  await texts.apply();
  const parsed = client.collection(model(Text.name, { extra: field.json() }));

  const harmless = String.raw`{"a":[1.10,1E2,0.0,1e21,0.1,5e-324],"9007199254740993":"\\\"9007199254740993"}`;
  const { id } = await texts.save({ extra: harmless });
  assert.deepEqual((await parsed.get(id))?.extra, JSON.parse(harmless));

  for (const extra of ["9007199254740993", '{"a":[0.10000000000000000001]}', "1e-400"]) {
    await assert.rejects(parsed.get(await texts.save({ extra })), /field extra .* would round/);
  }
  const saved = await parsed.save({ extra: { kept: [null, "\ud83d\ude00"], absent: undefined } });
  assert.deepEqual(saved.extra, { kept: [null, "\ud83d\ude00"] });
});

test("a model that disagrees with the collection about a type says so", async () => {
  const Prices = uniqueModel({ price: field.decimal() });
  await client.collection(Prices).apply();
  const { id } = await client.collection(Prices).save({ price: "0.10" });
  const doubles = client.collection(model(Prices.name, { price: field.double() }));
  await assert.rejects(doubles.get(id), /field price .* says double, but the collection holds decimal/);
});
