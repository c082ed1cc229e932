// The values that every language's client must carry exactly.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { type Client, field, model, Temporal } from "tabledex";

const Edge = model("edge_values", {
  text: field.string(),
  flag: field.bool(),
  small: field.int32(),
  big: field.int64(),
  real: field.double(),
  price: field.decimal(),
  moment: field.timestamp(),
  token: field.uuid(),
  data: field.bytes(),
  tags: field.string().list(),
  extra: field.jsonText(),
});

const parsers: Record<string, (text: string) => unknown> = {
  big: BigInt,
  real: Number,
  moment: (text) => Temporal.Instant.from(text),
  data: (text) => new Uint8Array(Buffer.from(text, "base64")),
};

const file = JSON.parse(readFileSync(new URL("../../../edge-values.json", import.meta.url), "utf8")) as {
  cases: { id: string; fields: Record<string, string> }[];
};

const cases = file.cases.map(({ id, fields }) => ({
  id,
  ...Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, parsers[name]?.(value) ?? value])),
}));

export async function writeEdges(client: Client) {
  const edges = client.collection(Edge);
  await edges.apply();
  for (const edge of cases) await edges.put({ ...edge, partition: "typescript" });
  return cases.length;
}

export async function checkEdges(client: Client, writer: string) {
  for (const edge of cases) {
    const stored = await client.collection(Edge).get({ id: edge.id, partition: writer });
    assert.ok(stored, `${writer} did not write ${JSON.stringify(edge.id)}`);
    assert.deepEqual(comparable(stored), comparable({ ...edge, partition: writer }));
  }
  return cases.length;
}

/** To `deepEqual`, any two instants are alike. */
function comparable(object: object) {
  const { moment } = object as { moment?: Temporal.Instant };
  return { ...object, moment: moment?.epochNanoseconds, etag: "", created: "", updated: "" };
}
