// Queries and searches: their options, their requests, and reading their pages.

import type { CallOptions as GrpcOptions } from "nice-grpc";

import { text, wholeNumber } from "./checks.js";
import { NULL, string } from "./codecs.js";
import type { CallOptions, Connection } from "./connection.js";
import { at, invalid } from "./errors.js";
import { Filter } from "./filter.js";
import type { CountRequest } from "./gen/tabledex/v1/queries.js";
import type { Mapping } from "./mapping.js";
import type { FieldName, Fields, Order, Written } from "./model.js";

const MAX_UINT32 = 2 ** 32 - 1;

/** Values that an object must all have. A list must contain those given, and null matches an empty field. */
export type Example<F extends Fields> = { [K in FieldName<F>]?: Written<F, K> | null } & {
  id?: string;
  partition?: string;
};

/** Says which objects match. With neither an example nor a filter, all do. */
export interface Criteria<F extends Fields> extends CallOptions {
  example?: Example<F> | undefined;
  filter?: Filter | undefined;
  /** Permits a query that no index serves, which otherwise fails with the reason `INDEX_REQUIRED`. */
  allowScan?: boolean | undefined;
  limit?: number | undefined;
}

interface Paging<F extends Fields> extends CallOptions {
  orderBy?: readonly Order<F>[] | undefined;
  limit?: number | undefined;
  offset?: number | undefined;
  /** How many items the server sends at a time: 250 by default, and at most 1,000. */
  pageSize?: number | undefined;
}

export interface Query<F extends Fields> extends Criteria<F>, Paging<F> {}

/** The API's search.proto explains each setting. The filter and the order may name stored fields. */
export interface SearchOptions<F extends Fields> extends Paging<F> {
  filter?: Filter | undefined;
  /** Matches only this partition's objects. */
  partition?: string | undefined;
  /** Matches objects that have any of the words, rather than all. */
  any?: boolean | undefined;
  fuzzy?: boolean | undefined;
  asYouType?: boolean | undefined;
  expand?: boolean | undefined;
  /** The searched fields to quote from. */
  highlight?: readonly FieldName<F>[] | undefined;
  /** Saves a storage request for each hit, whose object then has only its key and stored fields. */
  storedOnly?: boolean | undefined;
}

export interface Hit<T> {
  object: T;
  score: number;
  /** A passage of HTML for each highlighted field that matched. */
  highlights: { [K in keyof T]?: string };
}

export function encodeCriteria<F extends Fields>(criteria: Criteria<F>, mapping: Mapping): Partial<CountRequest> {
  const given = mapping.copy(criteria.example ?? {});
  for (const [property, value] of Object.entries(given)) {
    // Skipping it would match everyone, as in a search for the user with an e-mail address that was never sent.
    if (value === undefined) throw invalid(`the example's ${property} is undefined; to match an empty field, use null`);
  }
  const { id, partition, ...fields } = given;
  const example = mapping.encode(fields);
  if (id !== undefined) example.id = at("id", () => string.encode(id));
  // The request's own field cannot say "no partition", which to a filter is null.
  if (partition === "") example.partition = NULL;
  return {
    example,
    partition: at("partition", () => text(partition === undefined ? "" : partition)),
    filter: Filter.encode(criteria.filter),
    allowScan: criteria.allowScan ?? false,
  };
}

/** Infinity for none. */
export function limitOf({ limit = Infinity }: { limit?: number | undefined }): number {
  return limit === Infinity ? limit : at("limit", () => wholeNumber(limit, 0, MAX_UINT32));
}

interface Position {
  orderBy: string[];
  limit: number;
  offset: number;
  pageSize: number;
  cursor: string;
}

/** Yields the items of a stream of pages, which it resumes from the last cursor if the stream breaks. */
export async function* readPages<F extends Fields, Page extends { cursor: string }, Item>(
  connection: Connection,
  mapping: Mapping,
  paging: Paging<F>,
  open: (position: Position, grpc: GrpcOptions) => AsyncIterable<Page>,
  items: (page: Page) => Item[],
): AsyncGenerator<Item> {
  const limit = limitOf(paging);
  const start = {
    orderBy: (paging.orderBy ?? []).map((term) => mapping.storedName(term)),
    offset: at("offset", () => wholeNumber(paging.offset ?? 0, 0, MAX_UINT32)),
    pageSize: at("pageSize", () => wholeNumber(paging.pageSize ?? 0, 0, MAX_UINT32)),
  };
  // To the server, a limit of zero means none.
  if (limit === 0) return;
  let [cursor, taken, pages] = ["", 0, 0];
  const resume = (grpc: GrpcOptions): AsyncIterable<Page> =>
    open({ ...start, cursor, limit: limit === Infinity ? 0 : limit - taken }, grpc);
  for await (const page of connection.stream(paging, resume, () => pages)) {
    for (const item of items(page)) {
      paging.signal?.throwIfAborted();
      yield item;
      taken++;
    }
    pages++;
    cursor = page.cursor;
    if (!cursor || taken >= limit) return;
  }
}
