// Asks a server whether a file is still the one that we have.
import type { LoadOptions } from '../../base/types.js';
import { discard, isOutage, Outage, request, retryAfterMs, stallLimit } from './request.js';
import { pauseBeforeRetry, retryLimit } from './retry.js';
import { contradicts, isSameVersion, type Version, versionOf } from './version.js';

// How long a load that has a copy waits to hear whether there is a newer one.
const CHECK_MS = 5000;
// A request that fails this soon costs little to repeat, even offline.
const QUICK_FAILURE_MS = 500;

export interface Answer {
  /** It is `unknown` where the server gives no validators, or refuses. */
  verdict: 'same' | 'changed' | 'unknown';
  version: Version;
  /** The unread answer to a GET, with which a download can start. */
  response?: Response;
}

/** One dropped connection does not mean that the machine is offline. */
async function reach(url: string, init: RequestInit, options: LoadOptions): Promise<Response> {
  const send = (): Promise<Response> =>
    request(url, { ...init, cache: 'no-store' }, Math.min(CHECK_MS, stallLimit(options)), options);
  const start = performance.now();
  try {
    return await send();
  } catch (error) {
    const isQuick = error instanceof Outage && error.cause && performance.now() - start < QUICK_FAILURE_MS;
    if (isQuick && retryLimit(options) > 0) return send();
    throw error;
  }
}

/** Waits for a server that says it is busy, but not for one that is out of reach. */
async function ask(url: string, init: RequestInit, options: LoadOptions): Promise<Response> {
  const retries = retryLimit(options);
  for (let failures = 0; ; failures++) {
    const response = await reach(url, init, options);
    // 501 is how some servers refuse HEAD.
    if (!isOutage(response.status) || response.status === 501) return response;
    discard(response);
    if (failures === retries) throw new Outage(`HTTP ${response.status}`);
    await pauseBeforeRetry(failures, retryAfterMs(response), options.signal);
  }
}

function judge(response: Response, url: string, known: Version): Answer {
  const version = versionOf(response, url);
  // A condition follows redirects, and may hold by chance for the file at another target.
  if (response.status === 304) return { verdict: version.target === known.target ? 'same' : 'changed', version };
  if (!response.ok) return { verdict: 'unknown', version, response };
  if (!isSameVersion(known, version)) {
    return { verdict: contradicts(known, version) ? 'changed' : 'unknown', version, response };
  }
  discard(response);
  return { verdict: 'same', version };
}

/** Asks whether a copy is current. Throws an Outage if there is no answer. */
export async function check(url: string, known: Version, options: LoadOptions): Promise<Answer> {
  const { etag, lastModified } = known;
  // Across origins a condition needs a preflight, which many servers refuse. HEAD needs none.
  if (globalThis.origin === undefined || globalThis.origin === new URL(url).origin) {
    try {
      // If-Modified-Since would miss a return to an older file, so dates are compared here.
      if (etag || !lastModified) {
        return judge(await ask(url, { headers: etag ? { 'If-None-Match': etag } : {} }, options), url, known);
      }
    } catch (error) {
      // A redirect to another origin may have failed its preflight, which looks like any failure of the network.
      if (!(error instanceof Outage && error.cause && globalThis.origin)) throw error;
    }
  }
  const head = await ask(url, { method: 'HEAD' }, options);
  if (head.ok) return { ...judge(head, url, known), response: undefined };
  return judge(await ask(url, {}, options), url, known);
}
