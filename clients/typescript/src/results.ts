/** Items that are read only as they are asked for. Each iteration starts from the beginning. */
export class Results<T> implements AsyncIterable<T> {
  readonly #read: (atMost: number) => AsyncIterator<T>;

  /** @internal `read` is told how many items are wanted, so that it can ask for fewer. */
  constructor(read: (atMost: number) => AsyncIterator<T>) {
    this.#read = read;
  }

  [Symbol.asyncIterator](): AsyncIterator<T> {
    return this.#read(Infinity);
  }

  async toArray(): Promise<T[]> {
    const all: T[] = [];
    for await (const item of this) all.push(item);
    return all;
  }

  async first(): Promise<T | undefined> {
    for await (const item of { [Symbol.asyncIterator]: () => this.#read(1) }) return item;
    return undefined;
  }
}
