import { Temporal } from "temporal-polyfill";

import { mismatch } from "./checks.js";
import type { Duration } from "./gen/google/protobuf/duration.js";
import type { Timestamp } from "./gen/google/protobuf/timestamp.js";

const SECOND = 1_000_000_000n;

/** Goes by the tag, since an instant may come from the runtime or from any copy of any polyfill. */
export function isMoment(value: unknown): value is Temporal.Instant | Date {
  return value instanceof Date || Object.prototype.toString.call(value) === "[object Temporal.Instant]";
}

export function toTimestamp(value: unknown): Timestamp {
  if (!isMoment(value) || (value instanceof Date && Number.isNaN(value.getTime()))) {
    throw mismatch(value, "a Temporal.Instant or a valid Date");
  }
  const total = value instanceof Date ? BigInt(value.getTime()) * 1_000_000n : value.epochNanoseconds;
  // Before 1970 the nanoseconds still count forwards.
  const nanos = ((total % SECOND) + SECOND) % SECOND;
  return { seconds: (total - nanos) / SECOND, nanos: Number(nanos) };
}

export function toInstant({ seconds, nanos }: Timestamp): Temporal.Instant {
  return Temporal.Instant.fromEpochNanoseconds(seconds * SECOND + BigInt(nanos));
}

export function toDuration(milliseconds: number): Duration;
export function toDuration(milliseconds: number | undefined): Duration | undefined;
export function toDuration(milliseconds: number | undefined): Duration | undefined {
  if (milliseconds === undefined) return undefined;
  if (!(Number.isFinite(milliseconds) && milliseconds > 0 && milliseconds <= Number.MAX_SAFE_INTEGER)) {
    throw mismatch(milliseconds, "a positive number of milliseconds");
  }
  return { seconds: BigInt(Math.floor(milliseconds / 1000)), nanos: Math.floor((milliseconds % 1000) * 1e6) };
}
