import assert from "node:assert/strict";
import { test } from "node:test";

import { ConflictError, field, type Filter, type Query, where } from "tabledex";

import { create, ids } from "./support/index.js";

const fields = {
  name: field.string().index(),
  size: field.int64().index(),
  tags: field.string().list(),
  unitPrice: field.decimal().named("unit_price").stored(),
  longText: field.string().named("long_text").search(),
};
const things = await create(fields);
await things.transact([
  { save: { id: "a", name: "o'k", size: 12, unitPrice: "0.10", tags: ["x", "y"], longText: "Red <b>anvils</b>" } },
  { save: { id: "b", name: "o'k", size: 120, unitPrice: "2.50", tags: ["x"], longText: "A blue anvil" } },
  { save: { id: "c", name: "", size: -5, longText: "Red rockets" } },
  { save: { id: "d", size: 9007199254740993n } },
]);

async function found(query: Query<typeof fields>) {
  return ids(await things.find(query).toArray()).join("");
}

test("an example matches its values, empty and null ones too", async () => {
  assert.equal(await found({ example: { name: "o'k" } }), "ab");
  assert.equal(await found({ example: { name: "o'k", tags: ["y"] } }), "a");
  assert.equal(await found({ example: { name: "o'k" }, filter: where`unit_price gt ${"0.10"}` }), "b");
  assert.equal(await found({ example: { name: "" } }), "c");
  assert.equal(await found({ example: { name: null } }), "d");
  assert.equal(await found({ example: { id: "b" } }), "b");
  assert.throws(() => things.find({ example: { name: undefined } }), /the example's name is undefined/);
});

test("a filter's values travel as parameters", async () => {
  const matching = (filter: Filter) => found({ filter, allowScan: true, orderBy: ["id"] });
  assert.equal(await matching(where`name eq ${"o'k"}`), "ab");
  assert.equal(await matching(where`name eq ${"x' or name ne 'x"}`), "");
  assert.equal(await matching(where`size ge ${12} and size lt ${13}`), "a");
  assert.equal(await matching(where`size eq ${9007199254740993n}`), "d");
  assert.equal(await matching(where`size in ${[-5, 120]}`), "bc");
  assert.equal(await matching(where`name eq ${null}`), "d");
  assert.equal(await matching(where`updated gt ${new Date(0)}`), "abcd");
  assert.equal(await matching(where`name eq 'o''k' and ${where`size eq ${12} or size eq ${-5}`}`), "a");
});

test("a filter that would not mean what it seems to is refused", async () => {
  assert.throws(() => where`name eq '${"a"}'`, /leave out the quotes/);
  // @ts-expect-error: undefined is no parameter
  assert.throws(() => where`name eq ${undefined}`, /the value after "name eq": undefined/);
  // @ts-expect-error: text is no filter
  assert.throws(() => things.find({ filter: "name eq 'a'" }), /is not a filter/);
  await assert.rejects(found({ filter: where`unit_price eq ${0.1}`, allowScan: true }), /unit_price/);
  await assert.rejects(found({ filter: where`unit_price eq ${1}` }), { reason: "INDEX_REQUIRED" });
});

test("order, offset and limit hold across pages", async () => {
  assert.equal(await found({ orderBy: ["size"], pageSize: 1 }), "cabd");
  assert.equal(await found({ orderBy: ["size"], pageSize: 1, offset: 1, limit: 2 }), "ab");
  assert.equal(await found({ orderBy: ["unitPrice desc"], allowScan: true, limit: 2 }), "ba");
  assert.equal(await found({ limit: 0 }), "");
  assert.throws(() => things.find({ limit: -1 }), /limit: -1/);
});

test("results can be read in part, and again", async () => {
  const results = things.find({ pageSize: 1 });
  assert.equal((await results.first())?.id, "a");
  assert.equal((await results.toArray()).length, 4);
  assert.equal(await things.find({ example: { name: "nobody" } }).first(), undefined);
});

test("count stops at its limit", async () => {
  assert.equal(await things.count({ example: { name: "o'k" } }), 2);
  assert.deepEqual([await things.count({ limit: 3 }), await things.count({ limit: 0 })], [3, 0]);
});

test("search matches, filters, orders and highlights", async () => {
  const hits = async (...search: Parameters<typeof things.search>) =>
    (await things.search(...search).toArray()).map((hit) => hit.object.id).join("");
  assert.equal(await hits("red anvil", {}), "a");
  assert.equal(await hits("red anvil", { any: true, orderBy: ["unitPrice desc"], pageSize: 1 }), "bac");
  assert.equal(await hits("anvil", { filter: where`unit_price gt ${1}` }), "b");
  assert.equal(await hits("rock", { asYouType: true }), "c");
  assert.equal(await hits("rackets", { fuzzy: true }), "c");
  assert.equal(await hits("rockets \ud83d", {}), "c");

  const hit = await things.search("blue", { highlight: ["longText"] }).first();
  assert.deepEqual(hit?.highlights, { longText: "A <mark>blue</mark> anvil" });
  assert.ok(hit.score > 0);
});

test("a hit carries its etag, and one with only stored fields cannot overwrite its object", async () => {
  const [whole, part] = await Promise.all([
    things.search("blue").first(),
    things.search("blue", { storedOnly: true }).first(),
  ]);
  assert.ok(whole);
  assert.deepEqual(part?.object, { id: "b", partition: "", unitPrice: "2.50" });
  await assert.rejects(things.save(part.object), { reason: "ALREADY_EXISTS" });
  await things.save(whole.object);
  await assert.rejects(things.save(whole.object), ConflictError);
});

test("a search keeps to its partition", async () => {
  const notes = await create({ text: field.string().search() });
  for (const partition of ["us", "them"]) await notes.save({ partition, text: "word" });
  const hits = await notes.search("word", { partition: "us" }).toArray();
  const partitions = hits.map((hit) => hit.object.partition);
  assert.deepEqual(partitions, ["us"]);
});
