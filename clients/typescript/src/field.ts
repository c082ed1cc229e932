import type { Temporal } from "temporal-polyfill";

import * as codecs from "./codecs.js";
import type { Field as Declaration } from "./gen/tabledex/v1/schema.js";

export type Json = string | number | boolean | null | Json[] | { [key: string]: Json | undefined };

interface Spec {
  codec: codecs.Codec;
  declared: Partial<Declaration>;
  fallback?: unknown;
}

/**
 * One field of a model. It reads as `Read`, and accepts `Written`. Each method returns a changed copy,
 * and the API's schema.proto explains the settings.
 */
export class Field<Read, Written = Read, Required extends boolean = false, Defaulted extends boolean = false> {
  /** For the type checker only. */
  declare readonly types: { read: Read; written: Written; required: Required; defaulted: Defaulted };
  /** @internal */
  readonly spec: Spec;

  /** @internal */
  constructor(spec: Spec) {
    this.spec = spec;
  }

  /** Refuses writes that would leave the field empty. */
  required(): Field<Read, Written, true, Defaulted> {
    return this.#declaring({ required: true });
  }

  /** Fills the field where a new or replacing object leaves it out. */
  default(value: Written): Field<Read, Written, Required, true> {
    return new Field({ ...this.spec, fallback: value });
  }

  index(): Field<Read, Written, Required, Defaulted> {
    return this.#declaring({ index: true });
  }

  unique(): Field<Read, Written, Required, Defaulted> {
    return this.#declaring({ unique: true });
  }

  /** Lets search find objects by this string's words, which count `weight` times. `html` leaves markup out. */
  search(options: { weight?: number; html?: boolean } = {}): Field<Read, Written, Required, Defaulted> {
    return this.#declaring({ ...options, search: true });
  }

  /** Lets searches filter and order by the field. */
  stored(): Field<Read, Written, Required, Defaulted> {
    return this.#declaring({ stored: true });
  }

  /** Compares this string without case in filters, orders and unique indexes. */
  ignoreCase(): Field<Read, Written, Required, Defaulted> {
    return this.#declaring({ ignoreCase: true });
  }

  /** The field's name in the collection and in filters, where it is not the property's. */
  named(name: string): Field<Read, Written, Required, Defaulted> {
    return this.#declaring({ name });
  }

  /** Keeps the values of the field that had this name. */
  renamedFrom(name: string): Field<Read, Written, Required, Defaulted> {
    return this.#declaring({ renamedFrom: name });
  }

  /** A list of this type. */
  list(): Field<Read[], readonly Written[], Required> {
    return new Field({ ...this.spec, codec: codecs.list(this.spec.codec) });
  }

  #declaring<R extends boolean>(settings: Partial<Declaration>): Field<Read, Written, R, Defaulted> {
    return new Field({ ...this.spec, declared: { ...this.spec.declared, ...settings } });
  }
}

/** A property that objects may have, and that is never stored. */
export interface Ignored<T> {
  readonly types: { read: T; written: T; required: false; defaulted: false };
  readonly ignored: true;
}

function of<Read, Written>(codec: codecs.Codec): Field<Read, Written> {
  return new Field({ codec, declared: {} });
}

/** The types of field. */
export const field = {
  string: (): Field<string> => of(codecs.string),
  bool: (): Field<boolean> => of(codecs.bool),
  int32: (): Field<number> => of(codecs.int32),
  /** Reads as a bigint. A number is accepted if it is a safe integer. */
  int64: (): Field<bigint, bigint | number> => of(codecs.int64),
  double: (): Field<number> => of(codecs.double),
  /** A string such as `"-0.50"`, which keeps every digit and which any decimal library reads. */
  decimal: (): Field<string> => of(codecs.decimal),
  /** Reads as a `Temporal.Instant`, since a `Date` would drop the nanoseconds. */
  timestamp: (): Field<Temporal.Instant, Temporal.Instant | Date> => of(codecs.timestamp),
  uuid: (): Field<string> => of(codecs.uuid),
  bytes: (): Field<Uint8Array> => of(codecs.bytes),
  /** A nested value. `T` is not checked at run time. Reading fails where a number would be rounded. */
  json: <T = Json>(): Field<T> => of(codecs.json),
  /** A json field as its text, for numbers that JavaScript cannot hold. */
  jsonText: (): Field<string> => of(codecs.jsonText),
  ignored: <T>(): Ignored<T> => ({ ignored: true }) as Ignored<T>,
};
