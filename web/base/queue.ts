// Postponed work holds its feeds in the engine, so a caller who starts thousands of runs at once must not pile them up.
const MOST_POSTPONED_BYTES = 64 * 2 ** 20;
const MOST_POSTPONED = 1024;

/** Runs tasks one after another. A task starts at once if nothing is before it. */
export class Queue {
  #pending = 0;
  #tail: Promise<unknown> = Promise.resolve();
  /** How many of the pending tasks came from `postpone`, whether or not their work has been done. */
  #pendingPostponed = 0;
  /** The postponed work that is still to do, in order. */
  readonly #undone = new Set<() => unknown>();
  #undoneBytes = 0;

  get idle(): boolean {
    return this.#pending === 0;
  }

  /** Whether new work could be done at once and yet in its order. */
  get canPostpone(): boolean {
    return this.#pending === this.#pendingPostponed;
  }

  /** Adds work that waits only as a courtesy, and holds `bytes` until it is done. It ends in its turn in any case. */
  postpone<T>(work: () => T, bytes: number, wait: () => Promise<void>): Promise<T> {
    if (this.#undoneBytes + bytes > MOST_POSTPONED_BYTES || this.#undone.size >= MOST_POSTPONED) this.catchUp();
    let outcome: Promise<T>;
    const doWork = (): void => {
      this.#undone.delete(doWork);
      this.#undoneBytes -= bytes;
      outcome = new Promise((resolve) => resolve(work()));
      // A failure is reported in the task's turn.
      outcome.catch(() => {});
    };
    this.#undone.add(doWork);
    this.#undoneBytes += bytes;
    this.#pendingPostponed++;
    return this.add(async () => {
      await wait();
      if (this.#undone.has(doWork)) doWork();
      return outcome.finally(() => this.#pendingPostponed--);
    });
  }

  /** Does all postponed work now. */
  catchUp(): void {
    for (const doWork of this.#undone) doWork();
  }

  /**
   * If `signal` aborts while the task waits, the promise rejects at once; the task still gets its turn, to clean up.
   * Once started, the task alone decides, so that one that has had its effect is never reported as aborted.
   */
  add<T>(task: () => T | Promise<T>, signal?: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(signal?.reason);
      signal?.addEventListener('abort', abort);
      const start = async (): Promise<T> => {
        signal?.removeEventListener('abort', abort);
        try {
          return await task();
        } finally {
          this.#pending--;
        }
      };
      this.#tail = (this.#pending++ === 0 ? start() : this.#tail.then(start)).then(resolve, reject);
    });
  }
}

export function abortable<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
