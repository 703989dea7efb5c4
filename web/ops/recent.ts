/** @internal A cache that frees the entry that has gone unused the longest. */
export class Recent<V> {
  readonly #entries = new Map<string, V>();
  readonly #capacity: number;
  readonly #free: (value: V) => void;
  #latest: V | undefined;

  constructor(capacity: number, free: (value: V) => void) {
    this.#capacity = capacity;
    this.#free = free;
  }

  get size(): number {
    return this.#entries.size;
  }

  get latest(): V | undefined {
    return this.#latest;
  }

  get(key: string): V | undefined {
    const value = this.#entries.get(key);
    // A Map keeps the order of insertion.
    if (value !== undefined && value !== this.#latest && this.#entries.delete(key)) this.add(key, value);
    return value;
  }

  add(key: string, value: V): V {
    this.#entries.set(key, value);
    this.#latest = value;
    if (this.#entries.size > this.#capacity) {
      const [[oldest, evicted]] = this.#entries;
      this.#entries.delete(oldest);
      this.#free(evicted);
    }
    return value;
  }

  clear(): void {
    for (const value of this.#entries.values()) this.#free(value);
    this.#entries.clear();
    this.#latest = undefined;
  }
}
