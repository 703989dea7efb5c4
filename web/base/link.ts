import { checkSignal } from './options.js';

export interface Link<T> {
  /** Aborts with the caller's signal, with what its callback throws, or with `abort`. */
  stop: AbortSignal;
  abort(reason?: unknown): void;
  /** Calls the callback, unless `stop` has aborted. */
  onEvent(event: T): void;
  unlink(): void;
}

/** Joins a caller's signal and callback to one piece of work. */
export function link<T>(signal?: AbortSignal, callback?: (event: T) => void): Link<T> {
  checkSignal(signal);
  const controller = new AbortController();
  const follow = (): void => controller.abort(signal?.reason);
  signal?.addEventListener('abort', follow);
  return {
    stop: controller.signal,
    abort: (reason) => controller.abort(reason),
    onEvent(event) {
      try {
        if (!controller.signal.aborted) callback?.(event);
      } catch (error) {
        controller.abort(error);
      }
    },
    unlink: () => signal?.removeEventListener('abort', follow),
  };
}
