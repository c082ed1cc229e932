import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { test } from "node:test";

import { ConflictError, NotFoundError } from "tabledex";

import { client } from "./support/index.js";

const files = client.container("files");

test("bytes, text and streams are stored whole", async () => {
  const large = randomBytes(5_000_001);
  const sources = {
    empty: ["", Buffer.of()],
    text: ["\ufeffé", Buffer.from("\ufeffé")],
    large: [large, large],
    node: [Readable.from([large, "end"]), Buffer.concat([large, Buffer.from("end")])],
    web: [Readable.toWeb(Readable.from([Buffer.of(1), Buffer.of(2)])), Buffer.of(1, 2)],
  } as const;
  for (const [name, [source, expected]] of Object.entries(sources)) {
    assert.equal((await files.upload(name, source)).size, expected.length);
    assert.ok(expected.equals(await files.read(name)), name);
  }
});

test("a range is read", async () => {
  await files.upload("digits", "0123456789");
  const read = async (offset: number, length?: number) => (await files.read("digits", { offset, length })).toString();
  assert.deepEqual([await read(2, 3), await read(8), await read(8, 5), await read(2, 0)], ["234", "89", "89", ""]);
});

test("etags guard replacing, reading and deleting", async () => {
  const { etag } = await files.upload("guarded", "1", { createOnly: true });
  await assert.rejects(files.upload("guarded", randomBytes(3e6), { createOnly: true }), { reason: "ALREADY_EXISTS" });
  await files.upload("guarded", "2", { etag, contentType: "text/csv" });
  await assert.rejects(files.upload("guarded", "3", { etag }), ConflictError);
  await assert.rejects(files.read("guarded", { etag }), ConflictError);
  await assert.rejects(files.delete("guarded", { etag }), ConflictError);
  assert.equal((await files.stat("guarded"))?.contentType, "text/csv");

  assert.deepEqual([await files.delete("guarded"), await files.delete("guarded")], [true, false]);
  assert.equal(await files.stat("guarded"), undefined);
  await assert.rejects(files.read("guarded"), NotFoundError);
});

test("a source that fails leaves the blob as it was", async () => {
  await files.upload("kept", "before");
  for (const failure of [new Error("disk"), new DOMException("the visitor left", "AbortError")]) {
    async function* source() {
      yield await Promise.resolve(randomBytes(2e6));
      throw failure;
    }
    await assert.rejects(files.upload("kept", source()), failure);
  }
  await assert.rejects(files.upload("kept", createReadStream(new URL("missing", import.meta.url))), { code: "ENOENT" });
  assert.equal((await files.read("kept")).toString(), "before");
});

test("a signal ends an upload whose source has stalled", async () => {
  for (const start of ["", "some bytes"]) {
    const source = new Readable({ read: () => undefined });
    source.push(start);
    const controller = new AbortController();
    setTimeout(() => controller.abort(), 50);
    await assert.rejects(files.upload("stalled", source, { signal: controller.signal }), { name: "AbortError" });
  }
  assert.equal(await files.stat("stalled"), undefined);
});

test("blobs are listed by prefix", async () => {
  const photos = client.container("photos");
  for (const name of ["a/2.png", "a/1.png", "ab"]) await photos.upload(name, "x");
  const listed = await photos.list("a/").toArray();
  assert.deepEqual(
    listed.map((blob) => `${blob.name} ${blob.contentType}`),
    ["a/1.png image/png", "a/2.png image/png"],
  );
  assert.equal((await photos.list().first())?.name, "a/1.png");
  assert.deepEqual(await client.forTenant("other").container("photos").list().toArray(), []);
});
