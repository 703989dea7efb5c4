// The option `headers`, which only one origin may see.

import { classOf, invalid, WeftError } from '../../base/error.js';
import { externalFiles } from '../../base/options.js';
import type { Access, LoadOptions, ModelSource } from '../../base/types.js';
import type { FileHost } from '../hosts/file-host.js';
import { isHttp, parseUrl, shownUrl } from './urls.js';

const REDIRECTS = [301, 302, 303, 307, 308];
// As the Fetch standard has it.
const MOST_REDIRECTS = 20;

/** No error quotes a header, as the host's own would. */
function checkHeaders(given: HeadersInit): Access['headers'] {
  try {
    // Headers would send a missing token as "undefined".
    if (classOf(given) !== 'Object' || Object.values(given).every((value) => typeof value === 'string')) {
      return [...new Headers(given)];
    }
  } catch {
    // Reported below.
  }
  throw invalid('headers is not valid: expected names and strings that HTTP allows, in an object or a Headers');
}

/** The origin that the caller asked for this source, if that is known. */
function originOf(host: FileHost, source: ModelSource): string | undefined {
  let url = '';
  if (['String', 'URL'].includes(classOf(source))) url = host.resolveUrl(String(source));
  if (classOf(source) === 'Response' && !(source as Response).redirected) url = (source as Response).url;
  return isHttp(url) ? parseUrl(url).origin : undefined;
}

/** The headers belong to the model's origin, or if it has none, to that of the external data that the caller named. */
export function accessOf(host: FileHost, source: ModelSource, options: LoadOptions): Access | undefined {
  if (options.headers === undefined) return options.access;
  const headers = checkHeaders(options.headers);
  const own = originOf(host, source);
  const origins = new Set(own ? [own] : externalFiles(options).flatMap(([, part]) => originOf(host, part) ?? []));
  if (origins.size > 1) {
    throw invalid(
      `headers go to one origin, but the model has none and externalData has ${[...origins].join(' and ')}`,
    );
  }
  const [origin] = origins;
  return origin === undefined ? undefined : { origin, headers };
}

/** A browser hides where a redirect leads, and takes every header there but Authorization. */
async function followUnseen(url: URL, init: RequestInit, { headers }: Access): Promise<Response> {
  if (headers.every(([name]) => name === 'authorization')) return fetch(url, init);
  // This mode fails before it would leave the page's own origin.
  const isOwn = url.origin === globalThis.origin;
  const response = isOwn && (await fetch(url, { ...init, mode: 'same-origin' }).catch(() => false as const));
  if (response) return response;
  throw new WeftError(
    'io',
    `cannot download ${shownUrl(url.href)}: it redirects, and a browser cannot keep the option headers from another origin unless it holds only Authorization. Give the final URL`,
  );
}

/** Like `fetch`, but adds the headers of `access` until a redirect leaves their origin. */
export async function fetchWithAccess(first: string, init: RequestInit, access?: Access): Promise<Response> {
  let url = parseUrl(first);
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    // `fetch` refuses these too, but quotes the password.
    if (url.username || url.password) {
      throw new WeftError(
        'io',
        `cannot download ${shownUrl(url.href)}: a URL may not hold a user or a password. Give Authorization in the option headers`,
      );
    }
    if (url.origin !== access?.origin) return fetch(url.href, init);
    const headers = new Headers(access.headers);
    for (const [name, value] of new Headers(init.headers)) headers.set(name, value);
    // The browser's cache would keep the headers that the response varies by.
    const withHeaders: RequestInit = { ...init, headers, cache: 'no-store' };
    const response = await fetch(url.href, { ...withHeaders, redirect: 'manual' });
    if (response.type === 'opaqueredirect') return followUnseen(url, withHeaders, access);
    const location = REDIRECTS.includes(response.status) && response.headers.get('location');
    if (!location) return response;
    await response.body?.cancel();
    url = parseUrl(location, url.href);
    if (!isHttp(url.href)) throw new WeftError('io', `cannot download ${shownUrl(first)}: it redirects away from HTTP`);
  }
  throw new WeftError('io', `cannot download ${shownUrl(first)}: it redirects more than ${MOST_REDIRECTS} times`);
}
