// One HTTP request, and what its failure means.
import { WeftError } from '../../base/error.js';
import { checkInteger } from '../../base/options.js';
import type { LoadOptions } from '../../base/types.js';
import { fetchWithAccess } from './headers.js';

const STALL_MS = 30_000;
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** A failure of the network or the server, which says nothing about the file and may pass. */
export class Outage extends WeftError {
  constructor(message: string, cause?: unknown) {
    super('io', message, cause === undefined ? {} : { cause });
  }
}

/** The server's answer that it has no such file, or will not give it. */
export class Refusal extends WeftError {
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super('io', message);
    this.status = status;
  }
}

export function isOutage(status: number): boolean {
  return status >= 500 || status === 408 || status === 429;
}

export function discard(response: Response | undefined): void {
  response?.body?.cancel().catch(() => {});
}

/** How long the server asks to be left alone, or 0. */
export function retryAfterMs({ headers }: Response): number {
  const after = headers.get('retry-after') ?? '';
  if (!Number.isNaN(Number(after))) return Number(after) * 1000;
  // Every HTTP date is in GMT, though one form does not say so. The server's clock may differ from ours.
  const date = Date.parse(after.endsWith('GMT') ? after : `${after} GMT`);
  return date - (Date.parse(headers.get('date') ?? '') || Date.now()) || 0;
}

/** Waits for one step of a request. An abort rejects with its reason, and a failure or a long silence is an Outage. */
export function watch<T>(step: Promise<T>, limitMs: number, signal?: AbortSignal): Promise<T> {
  let timer: ReturnType<typeof setTimeout>;
  let abort: () => void;
  return new Promise<T>((resolve, reject) => {
    timer = setTimeout(() => reject(new Outage(`nothing arrived for ${limitMs} ms`)), limitMs);
    abort = () => reject(signal?.reason);
    signal?.addEventListener('abort', abort);
    if (signal?.aborted) abort();
    step.then(resolve, (error) => {
      // Node keeps the telling part, such as ECONNREFUSED, in the cause.
      const message = error?.cause?.message || error?.message || String(error);
      reject(error instanceof WeftError ? error : new Outage(message, error));
    });
  }).finally(() => {
    clearTimeout(timer);
    signal?.removeEventListener('abort', abort);
  });
}

/** Fetches as far as the headers. */
export async function request(
  url: string,
  init: RequestInit,
  limitMs: number,
  options: LoadOptions,
): Promise<Response> {
  const controller = new AbortController();
  try {
    const response = fetchWithAccess(url, { ...init, signal: controller.signal }, options.access);
    return await watch(response, limitMs, options.signal);
  } catch (error) {
    controller.abort();
    throw error;
  }
}

export function stallLimit({ stallTimeout = STALL_MS }: LoadOptions): number {
  return Math.min(checkInteger(stallTimeout, 'stallTimeout', 1), LONGEST_TIMER_MS);
}
