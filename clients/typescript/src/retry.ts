import { setTimeout as sleep } from "node:timers/promises";

import { Status } from "nice-grpc";

import { TabledexError } from "./errors.js";

const MAX_ATTEMPTS = 10;

/** Says whether a call that failed in this way may be sent again. */
export type RetryRule = (error: unknown) => boolean;

/** For calls that must not be applied twice: the server's word that it turned the call away for now. */
export const changedNothing: RetryRule = (error) =>
  error instanceof TabledexError && (error.reason === "UNAVAILABLE" || error.reason === "OVERLOADED");

/** For calls that are safe to repeat: a failure that may pass, and that a write may have survived. */
export const transient: RetryRule = (error) =>
  changedNothing(error) || (error instanceof TabledexError && (error.reason === "OUTCOME_UNKNOWN" || broken(error)));

/** A stream that a proxy resets is INTERNAL to gRPC, which only its message tells from other such errors. */
function broken({ code, message }: TabledexError): boolean {
  return code === Status.UNAVAILABLE || (code === Status.INTERNAL && message.startsWith("Received RST_STREAM"));
}

/** Rejects with the signal's own reason, as the rest of the package does. */
export async function pause(milliseconds: number, signal: AbortSignal | undefined): Promise<void> {
  await sleep(milliseconds, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

export function jittered(step: number): number {
  return 25 * 2 ** Math.min(step, 5) * (1 + Math.random());
}

/** Spaces out the attempts at one call, and bounds them in number and in time. */
export class Backoff {
  readonly #deadline: number;
  #failures = 0;

  constructor(timeout: number) {
    this.#deadline = performance.now() + timeout;
  }

  get millisecondsLeft(): number {
    return this.#deadline - performance.now();
  }

  /** Waits for the next attempt, or returns false at once if there is to be none. */
  async wait(cause: unknown, signal: AbortSignal | undefined): Promise<boolean> {
    const asked = cause instanceof TabledexError ? cause.retryAfter : undefined;
    const delay = Math.max(jittered(this.#failures++), asked ?? 0);
    if (this.#failures >= MAX_ATTEMPTS || delay >= this.millisecondsLeft) return false;
    await pause(delay, signal);
    return true;
  }
}
