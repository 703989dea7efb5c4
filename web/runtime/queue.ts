/** Runs tasks one after another. A task starts at once if nothing is before it. */
export class Queue {
  #pending = 0;
  #tail: Promise<unknown> = Promise.resolve();

  get idle(): boolean {
    return this.#pending === 0;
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
