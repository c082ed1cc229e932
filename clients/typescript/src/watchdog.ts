import { Status } from "nice-grpc";

import { fromStatus, TabledexError } from "./errors.js";

/** Aborts a call when its caller does, or when the server keeps it waiting too long. */
export class Watchdog {
  readonly #controller = new AbortController();
  readonly #timeout: number;
  readonly #caller: AbortSignal | undefined;
  readonly #follow = (): void => this.abort(this.#caller?.reason);
  #timer: NodeJS.Timeout | undefined;

  /** The clock starts at once. */
  constructor(timeout: number, caller: AbortSignal | undefined) {
    caller?.throwIfAborted();
    caller?.addEventListener("abort", this.#follow);
    this.#timeout = timeout;
    this.#caller = caller;
    this.restart();
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  restart(): void {
    this.hold();
    if (this.signal.aborted) return;
    const expire = (): void =>
      this.abort(new TabledexError("the server did not answer in time", { code: Status.DEADLINE_EXCEEDED }));
    this.#timer = setTimeout(expire, this.#timeout);
  }

  /** Stops the clock while it is the caller who takes the time. */
  hold(): void {
    clearTimeout(this.#timer);
  }

  abort(reason?: unknown): void {
    this.hold();
    this.#caller?.removeEventListener("abort", this.#follow);
    this.#controller.abort(reason);
  }

  /** What to throw for a call that ended with this error. */
  explain(error: unknown): unknown {
    return this.signal.aborted ? this.signal.reason : fromStatus(error);
  }
}

/** Waits for work that takes no signal, such as a caller's own function, only until the signal aborts. */
export function unlessAborted<T>(work: T | Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason as Error);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort, { once: true });
    void Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}
