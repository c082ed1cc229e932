import type { Temporal } from "temporal-polyfill";

import { bytes, text } from "./checks.js";
import type { CallOptions, Connection } from "./connection.js";
import { at, present, unlessNotFound } from "./errors.js";
import type { Session as EncodedSession } from "./gen/tabledex/v1/sessions.js";
import { changedNothing, transient } from "./retry.js";
import { toDuration, toInstant } from "./time.js";

/** One visitor's state. */
export interface Session {
  /** A secret: whoever knows it has the session. */
  id: string;
  data: Uint8Array;
  /** Makes a save fail with a ConflictError after another's. Leave it out to let the last save win. */
  etag: string;
  /** When it ends unless it is used again. */
  expires: Temporal.Instant;
  /** Set while this copy holds the lock. */
  lockToken?: string;
}

/** Times are in milliseconds. With neither, a session ends after 20 idle minutes. */
export interface SessionOptions extends CallOptions {
  /** Restarts with each use. */
  idleTimeout?: number | undefined;
  /** Counts from the session's creation. */
  lifetime?: number | undefined;
  /** For frameworks that make their own ids: 20 to 256 bytes that nobody can guess. */
  id?: string | undefined;
}

export interface LockOptions extends CallOptions {
  /** The lock times out after this many milliseconds. */
  hold: number;
  /** How many milliseconds to wait for another's lock, before failing with the reason `LOCKED`. */
  wait?: number | undefined;
}

interface Held {
  id: string;
  lockToken?: string | undefined;
}

/** Web sessions. No call brings back one that has expired or was destroyed. Text data is stored as UTF-8. */
export class Sessions {
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async create(data: Uint8Array | string, options: SessionOptions = {}): Promise<Session> {
    const request = {
      ...this.#key(options.id ?? ""),
      data: at("data", () => bytes(data)),
      idleTimeout: at("idleTimeout", () => toDuration(options.idleTimeout)),
      lifetime: at("lifetime", () => toDuration(options.lifetime)),
    };
    // Under a drawn id, a repeat at worst leaves a session that nobody knows of.
    const { session } = await this.#connection.call(request.id ? changedNothing : transient, options, (grpc) =>
      this.#connection.services.sessions.createSession(request, grpc),
    );
    return decode(session, request.data);
  }

  /** Reads a session, if there is one, and restarts its idle timeout unless told only to `peek`. */
  async load(id: string, options: CallOptions & { peek?: boolean | undefined } = {}): Promise<Session | undefined> {
    const request = { ...this.#key(id), peek: options.peek };
    const { sessions } = this.#connection.services;
    const loading = this.#connection.call(transient, options, (grpc) => sessions.loadSession(request, grpc));
    const reply = await unlessNotFound(loading);
    return reply && decode(reply.session);
  }

  /** Loads a session, if there is one, and holds its lock until `save` or `touch`. */
  async lock(id: string, options: LockOptions): Promise<Session | undefined> {
    const { hold, wait = 0 } = options;
    const request = {
      ...this.#key(id),
      lockFor: at("hold", () => toDuration(hold || 0)),
      wait: wait === 0 ? undefined : at("wait", () => toDuration(wait)),
    };
    const patient = { ...options, timeout: this.#connection.timeout(options) + wait };
    const { sessions } = this.#connection.services;
    const locking = this.#connection.call(changedNothing, patient, (grpc) => sessions.loadSession(request, grpc));
    const reply = await unlessNotFound(locking);
    return reply && { ...decode(reply.session), lockToken: reply.lockToken };
  }

  /** Stores the data, restarts the idle timeout and releases the lock. */
  async save(
    session: Held & { data: Uint8Array | string; etag?: string | undefined },
    options: Omit<SessionOptions, "id" | "lifetime"> = {},
  ): Promise<Session> {
    const { etag, lockToken } = session;
    const request = {
      ...this.#key(session.id),
      etag,
      lockToken,
      data: at("data", () => bytes(session.data)),
      idleTimeout: at("idleTimeout", () => toDuration(options.idleTimeout)),
    };
    // A repeat would be refused for the etag or the lock that the first attempt used up.
    const reply = await this.#connection.call(etag || lockToken ? changedNothing : transient, options, (grpc) =>
      this.#connection.services.sessions.saveSession(request, grpc),
    );
    return decode(reply.session, request.data);
  }

  /** Restarts the idle timeout and releases the lock, without saving. Returns the new time of expiry. */
  async touch({ id, lockToken }: Held, options: CallOptions = {}): Promise<Temporal.Instant> {
    const { session } = await this.#connection.call(transient, options, (grpc) =>
      this.#connection.services.sessions.touchSession({ ...this.#key(id), lockToken }, grpc),
    );
    return decode(session).expires;
  }

  /** Moves the session to a new id, and ends the old one. Call it when a user signs in. */
  async regenerate(session: Session, options: CallOptions = {}): Promise<Session> {
    const request = { ...this.#key(session.id), lockToken: session.lockToken };
    const reply = await this.#connection.call(changedNothing, options, (grpc) =>
      this.#connection.services.sessions.regenerateSession(request, grpc),
    );
    const { id, expires } = decode(reply.session);
    return { ...session, id, expires };
  }

  /** Ends a session, and succeeds where there is none. */
  async destroy(id: string, options: CallOptions = {}): Promise<void> {
    const { sessions } = this.#connection.services;
    await this.#connection.call(transient, options, (grpc) => sessions.destroySession(this.#key(id), grpc));
  }

  #key(id: string): { tenant: string; id: string } {
    return { tenant: this.#connection.tenant, id: at("session id", () => text(id)) };
  }
}

function decode(session: EncodedSession | undefined, sent?: Uint8Array): Session {
  const { id, data, etag, expires } = present(session);
  return { id, data: sent ?? data, etag, expires: toInstant(present(expires)) };
}
