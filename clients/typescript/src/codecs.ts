// How each field type's JavaScript values become the API's, and come back.

import { mismatch, text, wholeNumber } from "./checks.js";
import { at, invalid } from "./errors.js";
import type { Value } from "./gen/tabledex/v1/common.js";
import { parseExactly, stringifyExactly } from "./json.js";
import { isMoment, toInstant, toTimestamp } from "./time.js";

type Kind = NonNullable<Value["kind"]>;
type Payloads = { [K in Kind as K["$case"]]: K["value"] };

export interface Codec {
  /** As the schema spells it. */
  type: string;
  encode(value: unknown): Value;
  decode(value: Value): unknown;
}

export const NULL: Value = { kind: undefined };

function codec<Case extends keyof Payloads>(
  type: string,
  $case: Case,
  encode: (value: unknown) => Payloads[Case],
  decode: (payload: Payloads[Case]) => unknown = (payload) => payload,
): Codec {
  return {
    type,
    encode: (value) => ({ kind: { $case, value: encode(value) } as Kind }),
    decode({ kind }) {
      if (kind?.$case === $case) return decode(kind.value as Payloads[Case]);
      throw invalid(`the model says ${type}, but the collection holds ${kind?.$case.replace("Value", "") ?? "null"}`);
    },
  };
}

export const string = codec("string", "stringValue", text);
export const uuid = codec("uuid", "uuidValue", text);
export const int32 = codec("int32", "int32Value", (value) => wholeNumber(value, -(2 ** 31), 2 ** 31 - 1));
export const timestamp = codec("timestamp", "timestampValue", toTimestamp, toInstant);
export const json = codec("json", "jsonValue", stringifyExactly, parseExactly);
export const jsonText = codec("json", "jsonValue", text);

export const bool = codec("bool", "boolValue", (value) => {
  if (typeof value === "boolean") return value;
  throw mismatch(value, "a boolean");
});

export const double = codec("double", "doubleValue", (value) => {
  if (typeof value === "number") return value;
  throw mismatch(value, "a number");
});

export const int64 = codec("int64", "int64Value", (value) => {
  if (typeof value === "bigint" && BigInt.asIntN(64, value) === value) return value;
  if (Number.isSafeInteger(value)) return BigInt(value as number);
  throw mismatch(value, "a bigint of 64 bits, or a safe integer");
});

export const decimal = codec("decimal", "decimalValue", (value) => {
  if (typeof value === "string") return text(value);
  throw mismatch(value, 'a decimal in a string, such as "0.10"; a number may already have been rounded');
});

// Copied both ways: a retry must send what the first attempt did, and a view would pin its whole page in memory.
export const bytes = codec(
  "bytes",
  "bytesValue",
  (value) => {
    if (value instanceof Uint8Array) return new Uint8Array(value);
    throw mismatch(value, "a Uint8Array");
  },
  (payload) => new Uint8Array(payload),
);

export function list(element: Codec): Codec {
  return codec(
    `list<${element.type}>`,
    "listValue",
    (value) => {
      if (!Array.isArray(value)) throw mismatch(value, "an array");
      return { values: Array.from(value, (item, position) => at(`element ${position}`, () => element.encode(item))) };
    },
    ({ values }) => values.map((value) => element.decode(value)),
  );
}

/** For a filter's parameter, whose field is not known here. The server converts it where that loses nothing. */
export function encodeUntyped(value: unknown): Value {
  if (value === null) return NULL;
  if (typeof value === "string") return string.encode(value);
  if (typeof value === "boolean") return bool.encode(value);
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return int64.encode(value);
  if (typeof value === "number") return double.encode(value);
  if (value instanceof Uint8Array) return bytes.encode(value);
  if (isMoment(value)) return timestamp.encode(value);
  if (Array.isArray(value))
    return { kind: { $case: "listValue", value: { values: Array.from(value, encodeUntyped) } } };
  throw mismatch(value, "a value that a field can hold");
}
