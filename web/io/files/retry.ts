// How often, and after what pause, a request that met an outage is made again.
import { checkInteger } from '../../base/options.js';
import type { LoadOptions } from '../../base/types.js';
import { watch } from './request.js';

const RETRIES = 3;
const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 10_000;

export function retryLimit({ retries }: LoadOptions): number {
  return checkInteger(retries ?? RETRIES, 'retries', 0);
}

/** `earlierFailures` leaves out the one that has just happened. `askedMs` is the server's `Retry-After`, or 0. */
export async function pauseBeforeRetry(earlierFailures: number, askedMs: number, signal?: AbortSignal): Promise<void> {
  const pauseMs = Math.min(Math.max(FIRST_PAUSE_MS * 2 ** earlierFailures, askedMs), LONGEST_PAUSE_MS);
  // A step that never ends makes a pause that an abort cuts short.
  await watch(new Promise(() => {}), pauseMs, signal).catch(() => {});
  signal?.throwIfAborted();
}
