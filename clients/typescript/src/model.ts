import type { Temporal } from "temporal-polyfill";

import type { Ignored } from "./field.js";
import { Mapping } from "./mapping.js";

/** A model's fields, by property name. */
export type Fields = Record<
  string,
  { types: { read: unknown; written: unknown; required: boolean; defaulted: boolean } }
>;

type Flat<T> = { [K in keyof T]: T[K] } & {};
type KeysWith<F extends Fields, Types> = { [K in keyof F]: F[K]["types"] extends Types ? K : never }[keyof F];
type AlwaysRead<F extends Fields> = KeysWith<F, { required: true }>;
type AlwaysWritten<F extends Fields> = KeysWith<F, { required: true; defaulted: false }>;

export type Read<F extends Fields, K extends keyof F> = F[K]["types"]["read"];
export type Written<F extends Fields, K extends keyof F> = F[K]["types"]["written"];

/** The properties that are stored. */
export type FieldName<F extends Fields> = { [K in keyof F]: F[K] extends Ignored<unknown> ? never : K }[keyof F] &
  string;
type Orderable<F extends Fields> = FieldName<F> | "id" | "partition" | "created" | "updated";
export type Order<F extends Fields> = Orderable<F> | `${Orderable<F>} desc`;

/** Names an object. With an etag, a write fails with a ConflictError unless that is still current. */
export type Ref = string | { id: string; partition?: string | undefined; etag?: string | undefined };

/** One version of one object. */
export interface Version {
  id: string;
  /** The caller's grouping, such as a customer. It is part of the key, and empty for none. */
  partition: string;
  etag: string;
}

interface Times {
  readonly created: Temporal.Instant;
  readonly updated: Temporal.Instant;
  readonly expires?: Temporal.Instant;
}

/** An object's own fields. One that is null in the collection is absent. */
export type Values<F extends Fields> = Flat<
  { -readonly [K in AlwaysRead<F>]: Read<F, K> } & {
    -readonly [K in Exclude<keyof F, AlwaysRead<F>>]?: Read<F, K> | undefined;
  }
>;

/** An object as it is read. */
export type Entity<F extends Fields> = Flat<Version & Values<F> & Times>;

/** An object to write. Without an id it is given one, and null keeps a default from filling a field. */
export type Draft<F extends Fields> = Flat<
  { [K in keyof Version]?: string | undefined } & { -readonly [K in AlwaysWritten<F>]: Written<F, K> } & {
    -readonly [K in Exclude<keyof F, AlwaysWritten<F>>]?: Written<F, K> | null | undefined;
  }
>;

/** The type of a model's objects: `type Company = Infer<typeof Company>`. */
export type Infer<M extends { fields: Fields }> = Entity<M["fields"]>;

/**
 * An error from a `before` hook stops the write. An `after` hook runs once the write is durable, so its
 * error is thrown but undoes nothing. A patch runs none.
 */
export interface Hooks<F extends Fields> {
  /** May check or change a shallow copy of the object, before a save or put. */
  beforeSave?(draft: Draft<F>): void | Promise<void>;
  afterSave?(saved: Version & Values<F>): void | Promise<void>;
  beforeDelete?(key: Omit<Version, "etag">): void | Promise<void>;
  afterDelete?(key: Omit<Version, "etag">): void | Promise<void>;
}

/** The parts of a model that belong to no one field. The API's schema.proto explains them. */
export interface ModelOptions<F extends Fields> {
  /** Indexes on several fields, or in descending order. */
  indexes?: readonly { fields: readonly Order<F>[]; unique?: boolean }[];
  shards?: number;
  idStyle?: "TIME_ORDERED" | "NEWEST_FIRST" | "SHORT" | "DIGITS" | "TIME_ORDERED_DIGITS" | "UUID";
  /** Objects expire this many milliseconds after their last write. */
  ttl?: number;
  language?: string;
  searchLayout?: "SEGMENTS" | "KEYWORDS";
  hooks?: Hooks<F>;
}

export interface Model<F extends Fields> {
  /** The collection's name. */
  readonly name: string;
  readonly fields: F;
  readonly options: ModelOptions<F>;
}

/** Declares a collection and the type of its objects. */
export function model<F extends Fields>(name: string, fields: F, options: ModelOptions<F> = {}): Model<F> {
  // Building the mapping reports a faulty declaration here, rather than at its first use.
  new Mapping(fields);
  return { name, fields, options };
}
