// Creates or changes a collection to match its model.

import { Status } from "nice-grpc";

import type { CallOptions, Connection } from "./connection.js";
import { present, TabledexError } from "./errors.js";
import { IndexState } from "./gen/tabledex/v1/collections.js";
import { IdStyle, Schema, SearchLayout } from "./gen/tabledex/v1/schema.js";
import type { Mapping } from "./mapping.js";
import type { Fields, Model } from "./model.js";
import { pause, transient } from "./retry.js";
import { toDuration } from "./time.js";

const READY_POLL = 200;

export interface ApplyOptions extends CallOptions {
  /** Allows dropping the fields that the model lacks, with their values. */
  allowDataLoss?: boolean | undefined;
}

export function schemaOf<F extends Fields>({ name, options }: Model<F>, mapping: Mapping): Schema {
  return Schema.create({
    name,
    fields: mapping.declarations,
    indexes: options.indexes?.map(({ fields, unique }) => ({
      fields: fields.map((term) => mapping.storedName(term)),
      unique,
    })),
    shards: options.shards,
    idStyle: options.idStyle && IdStyle[options.idStyle],
    ttl: toDuration(options.ttl),
    language: options.language,
    searchLayout: options.searchLayout && SearchLayout[options.searchLayout],
  });
}

export async function applySchema(connection: Connection, schema: Schema, options: ApplyOptions): Promise<string[]> {
  const { services, tenant } = connection;
  const applied = await connection.call(transient, options, (grpc) =>
    services.collections.applySchema({ tenant, schema, allowDataLoss: options.allowDataLoss }, grpc),
  );
  let state = present(applied.collection);
  while (!state.ready && state.building) {
    await pause(READY_POLL, options.signal);
    const current = await connection.call(transient, options, (grpc) =>
      services.collections.getCollection({ tenant, collection: schema.name }, grpc),
    );
    state = present(current.collection);
  }
  const failed = state.indexes.find((index) => index.state === IndexState.FAILED);
  if (failed) {
    const problems = failed.problems.map(({ key, description }) => `${key?.id ?? ""}: ${description}`).join("; ");
    const message = `the index on ${failed.name} could not be built: ${problems}`;
    throw new TabledexError(message, { code: Status.FAILED_PRECONDITION });
  }
  return applied.changes;
}
