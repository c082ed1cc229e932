import { callbackify } from "node:util";

import session, { type SessionData } from "express-session";

import type { Client } from "./client.js";
import { TabledexError, unlessNotFound } from "./errors.js";
import type { Sessions } from "./sessions.js";

const DAY = 24 * 60 * 60 * 1000;
/** The server's limit. */
const LONGEST_IDLE = 3650 * DAY;

/** Times are in milliseconds. */
export interface StoreOptions {
  /** For sessions whose cookie has no `maxAge`. One day by default. */
  idleTimeout?: number | undefined;
  /** Ends a session this long after its creation, however much it is used. */
  lifetime?: number | undefined;
}

type Done = (error?: unknown) => void;
type Inflate = session.Store["createSession"];

/**
 * Keeps express-session's sessions in Tabledex. A request that is still running when its session expires
 * or is destroyed cannot bring it back: its changes are dropped.
 */
export class TabledexStore extends session.Store {
  readonly #sessions: Sessions;
  readonly #options: StoreOptions;
  /** The objects whose sessions have existed, with their ids. Saving one of these never creates a session. */
  readonly #stored = new WeakMap<object, string>();

  constructor(client: Client, options: StoreOptions = {}) {
    super();
    this.#sessions = client.sessions;
    this.#options = options;
  }

  override get(id: string, done: (error: unknown, data?: SessionData | null) => void): void {
    callbackify(() => this.#load(id))(done);
  }

  override set(id: string, data: SessionData, done?: Done): void {
    settle(() => this.#save(id, data), done);
  }

  override touch(id: string, data: SessionData, done?: Done): void {
    settle(async () => {
      // Loading it has restarted the timeout already, and the server spares most of those writes.
      if (this.#stored.get(data) !== id) await unlessNotFound(this.#sessions.touch({ id }));
    }, done);
  }

  override destroy(id: string, done?: Done): void {
    settle(() => this.#sessions.destroy(id), done);
  }

  /** express-session copies what `get` gave it into a new object, and later passes that to `set`. */
  override createSession(...[request, data]: Parameters<Inflate>): ReturnType<Inflate> {
    const copy = super.createSession(request, data);
    const id = this.#stored.get(data);
    if (id !== undefined) this.#stored.set(copy, id);
    return copy;
  }

  async #load(id: string): Promise<SessionData | null> {
    const found = await this.#sessions.load(id);
    if (!found) return null;
    const data = JSON.parse(new TextDecoder().decode(found.data)) as SessionData;
    // The stored date is that of the last save, and the session may have been used long since.
    const cookie: { expires?: Date | null } = data.cookie;
    if (cookie.expires) cookie.expires = new Date(found.expires.epochMilliseconds);
    this.#stored.set(data, id);
    return data;
  }

  async #save(id: string, data: SessionData): Promise<void> {
    const maxAge = data.cookie.originalMaxAge;
    const idleTimeout =
      typeof maxAge === "number" ? Math.min(maxAge, LONGEST_IDLE) : (this.#options.idleTimeout ?? DAY);
    if (idleTimeout < 1) return this.#sessions.destroy(id);
    const json = JSON.stringify(data);
    if (this.#stored.get(data) === id || !(await this.#create(id, json, idleTimeout))) {
      await unlessNotFound(this.#sessions.save({ id, data: json }, { idleTimeout }));
    }
    this.#stored.set(data, id);
  }

  /** False where the id is in use, or its session was destroyed. */
  async #create(id: string, json: string, idleTimeout: number): Promise<boolean> {
    try {
      await this.#sessions.create(json, { id, idleTimeout, lifetime: this.#options.lifetime });
      return true;
    } catch (error) {
      if (error instanceof TabledexError && error.reason === "ALREADY_EXISTS") return false;
      throw error;
    }
  }
}

function settle(work: () => Promise<void>, done: Done | undefined): void {
  callbackify(work)((error) => done?.(error));
}
