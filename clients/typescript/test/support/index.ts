// Importing this starts a server for the test file.

import assert from "node:assert/strict";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { connect, type Fields, model, type ModelOptions } from "tabledex";

import { startServer } from "./server.js";

const server = await startServer();
export const { endpoint } = server;
export const client = connect(endpoint);

after(async () => {
  client.close();
  await server.stop();
});

let collections = 0;

export function uniqueModel<F extends Fields>(fields: F, options?: ModelOptions<F>) {
  return model(`things${++collections}`, fields, options);
}

/** A new, empty collection. */
export async function create<F extends Fields>(fields: F, options?: ModelOptions<F>) {
  const collection = client.collection(uniqueModel(fields, options));
  await collection.apply();
  return collection;
}

export async function eventually(holds: () => Promise<unknown>) {
  const deadline = Date.now() + 60_000;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, "waited a minute in vain");
    await sleep(20);
  }
}

export function ids(objects: { id: string }[]) {
  return objects.map((object) => object.id);
}

export function range(length: number) {
  return Array.from({ length }, (_, n) => n);
}
