// Asks a server whether a file is still the one that we have.
import type { LoadOptions } from '../../base/types.js';
import { discard, isOutage, Outage, request, stallLimit } from './request.js';
import { haveSameMarks, isSameVersion, type Version, versionOf } from './version.js';

// How long a load that has a copy waits to hear whether there is a newer one.
const CHECK_MS = 5000;

async function ask(url: string, init: RequestInit, options: LoadOptions): Promise<Response> {
  const response = await request(url, { ...init, cache: 'no-store' }, Math.min(CHECK_MS, stallLimit(options)), options);
  // 501 is how some servers refuse HEAD.
  if (!isOutage(response.status) || response.status === 501) return response;
  discard(response);
  throw new Outage(`HTTP ${response.status}`);
}

/** Asks whether a copy is current. The answer may be the new file itself. Throws an Outage if there is no answer. */
export async function check(url: string, known: Version, options: LoadOptions): Promise<'same' | 'changed' | Response> {
  const { etag, lastModified } = known;
  const judge = (response: Response): 'same' | 'changed' | Response => {
    const now = versionOf(response, url);
    // A condition follows redirects, and may hold by chance for the file at another target.
    if (response.status === 304) return now.target === known.target ? 'same' : 'changed';
    if (!response.ok || !isSameVersion(known, now)) return response;
    discard(response);
    return 'same';
  };

  // Across origins a condition needs a preflight, which many servers refuse. HEAD needs none.
  if (globalThis.origin === undefined || globalThis.origin === new URL(url).origin) {
    try {
      // If-Modified-Since would miss a return to an older file, so dates are compared here.
      if (etag || !lastModified)
        return judge(await ask(url, { headers: etag ? { 'If-None-Match': etag } : {} }, options));
    } catch (error) {
      // A redirect to another origin may have failed its preflight, which looks like any failure of the network.
      if (!(error instanceof Outage && error.cause && globalThis.origin)) throw error;
    }
  }
  const head = await ask(url, { method: 'HEAD' }, options);
  if (head.ok) return judge(head) === 'same' ? 'same' : 'changed';
  return judge(await ask(url, {}, options));
}

/** Whether the server gives any sign of a change. A URL that no longer answers, as one that is good once, gives none. */
export async function seemsChanged(url: string, known: Version, options: LoadOptions): Promise<boolean> {
  if (haveSameMarks(known, {})) return false;
  try {
    const head = await ask(url, { method: 'HEAD' }, options);
    const response = head.ok ? head : await ask(url, {}, options);
    discard(response);
    return response.ok && !haveSameMarks(known, versionOf(response, url));
  } catch (error) {
    if (error instanceof Outage) return false;
    throw error;
  }
}
