/** Runs tasks one after another. A task starts at once if nothing is before it. */
export class Queue {
  #pending = 0;
  #tail: Promise<unknown> = Promise.resolve();

  get idle(): boolean {
    return this.#pending === 0;
  }

  /** If `signal` aborts while the task waits, the promise rejects at once; the task still gets its turn, to clean up. */
  add<T>(task: () => T | Promise<T>, signal?: AbortSignal): Promise<T> {
    const start = async (): Promise<T> => {
      try {
        return await task();
      } finally {
        this.#pending--;
      }
    };
    const result = this.#pending++ === 0 ? start() : this.#tail.then(start);
    this.#tail = result.catch(() => {});
    return signal ? abortable(result, signal) : result;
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
