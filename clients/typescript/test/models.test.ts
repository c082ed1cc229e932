import assert from "node:assert/strict";
import { test } from "node:test";

import { field, type Infer, model, where } from "tabledex";
import { CollectionServiceDefinition } from "tabledex/grpc/collections";

import { client, create, uniqueModel } from "./support/index.js";

test("a model declares its collection", async () => {
  const Order = uniqueModel(
    {
      code: field.string().required().unique().ignoreCase(),
      placedAt: field.timestamp().named("placed_at"),
      notes: field.string().search({ weight: 3, html: true }),
      tags: field.string().list().index().stored().default(["new"]),
      cache: field.ignored<number>(),
    },
    { indexes: [{ fields: ["code", "placedAt desc"] }], idStyle: "UUID", ttl: 90_000, language: "german" },
  );
  const orders = client.collection(Order);
  assert.notDeepEqual(await orders.apply(), []);
  assert.deepEqual(await orders.apply(), []);

  const { collection } = await client.grpc(CollectionServiceDefinition).getCollection({ collection: Order.name });
  assert.ok(collection?.schema);
  const { fields, indexes, idStyle, ttl, language } = collection.schema;
  assert.deepEqual(
    fields.map(({ name, type }) => `${name} ${type}`),
    ["code string", "placed_at timestamp", "notes string", "tags list<string>"],
  );
  const [code, , notes, tags] = fields;
  assert.deepEqual([code?.required, code?.ignoreCase, tags?.stored], [true, true, true]);
  assert.deepEqual([notes?.search, notes?.weight, notes?.html], [true, 3, true]);
  assert.deepEqual(indexes.map(({ fields, unique }) => `${fields.join()}${unique ? "!" : ""}`).sort(), [
    "code!",
    "code,placed_at desc",
    "tags",
  ]);
  assert.deepEqual([idStyle, ttl?.seconds, language], ["ID_STYLE_UUID", 90n, "german"]);

  await orders.drop();
  await assert.rejects(orders.get("a"), { reason: "COLLECTION_NOT_FOUND" });
});

test("a faulty declaration is refused where it is made", () => {
  assert.throws(() => model("m", { etag: field.string() }), /field etag: .* named\(\)/);
  assert.throws(() => model("m", { constructor: field.string() }), /field constructor/);
  assert.throws(() => model("m", { a: field.string(), A: field.string() }), /another field is named A/);
  assert.throws(() => model("m", { a: field.int32().default(1.5) }), /field a: default/);
  // @ts-expect-error: the call is missing
  assert.throws(() => model("m", { a: field.string }), /field a: .* is not a field/);
});

test("a field whose name objects already use is reached under another", async () => {
  const things = await create({
    maker: field.string().named("constructor").index(),
    useBy: field.int32().named("expires"),
  });
  assert.equal((await things.save({ useBy: 1 })).maker, undefined);
  await things.save({ maker: "Acme", useBy: 2 });
  assert.equal((await things.find({ example: { maker: "Acme" }, filter: where`expires eq 2` }).first())?.useBy, 2);
});

test("defaults fill what a new object leaves out, and ignored properties stay with the object", async () => {
  const things = await create({ kind: field.string().default("plain"), cache: field.ignored<Set<number>>() });
  const cache = new Set([1]);
  const saved = await things.save({ cache });
  assert.equal(saved.kind, "plain");
  assert.equal(saved.cache, cache);
  assert.equal((await things.get(saved))?.cache, undefined);
  assert.equal((await things.save({ kind: null })).kind, undefined);
});

test("the compiler and the run time both refuse what the model does not allow", async () => {
  const Thing = uniqueModel({ name: field.string().required(), size: field.int64().required().default(1) });
  const things = client.collection(Thing);
  await things.apply();
  const thing: Infer<typeof Thing> = await things.save({ name: "a" });
  assert.equal(thing.size + BigInt(thing.name.length), 2n);
  // @ts-expect-error: name is required
  await assert.rejects(things.save({}), /name/);
  // @ts-expect-error: a misspelling would otherwise lose its value
  await assert.rejects(things.save({ name: "a", sise: 2 }), /field sise: the model stores no such field/);
  // @ts-expect-error: the same in a patch
  await assert.rejects(things.patch(thing, { sise: 2 }), /field sise/);
  // @ts-expect-error: and in an order
  await assert.rejects(things.find({ orderBy: ["sise desc"] }).first(), /sise/);
});

test("a class's instance is stored, getters included, and what is no object is refused", async () => {
  const things = await create({ name: field.string(), size: field.int32() });
  class Thing {
    constructor(readonly name: string) {}
    get size() {
      return this.name.length;
    }
  }
  assert.equal((await things.save(new Thing("abc"))).size, 3);
  for (const mistake of [undefined, "abc", [], new Map([["name", "a"]]), things.get("a")]) {
    await assert.rejects(things.save(mistake as never), /is not an object with fields/);
  }
  assert.equal(await things.count(), 1);
});

test("a changed model renames and indexes, and drops a field only when allowed to", async () => {
  const First = uniqueModel({ title: field.string(), size: field.int32() });
  await client.collection(First).apply();
  await client.collection(First).save({ title: "a", size: 1 });

  const second = client.collection(model(First.name, { name: field.string().renamedFrom("title").index() }));
  await assert.rejects(second.apply(), { reason: "UNSAFE_CHANGE" });
  await second.apply({ allowDataLoss: true });
  assert.equal(await second.count({ example: { name: "a" } }), 1);
});

test("apply fails where an index cannot be built", async () => {
  const Loose = uniqueModel({ code: field.string() });
  await client.collection(Loose).apply();
  await client.collection(Loose).transact([{ save: { code: "a" } }, { save: { code: "a" } }]);
  const strict = client.collection(model(Loose.name, { code: field.string().unique() }));
  await assert.rejects(strict.apply(), /the index on code could not be built/);
});

test("an older model's save keeps the fields that it does not know", async () => {
  const Newer = uniqueModel({ Name: field.string(), added: field.string() });
  const newer = client.collection(Newer);
  await newer.apply();
  const { id } = await newer.save({ Name: "a", added: "kept" });
  const older = client.collection(model(Newer.name, { name: field.string() }));
  await older.update(id, (thing) => void (thing.name = thing.name?.repeat(2)));
  const stored = await newer.get(id);
  assert.deepEqual([stored?.Name, stored?.added], ["aa", "kept"]);
});
