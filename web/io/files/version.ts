// What a server says about which version of a file it is sending.
import { isHttp, withoutSecrets } from './urls.js';

export interface Version {
  /** Where redirects led, without a signature. Validators only tell apart the versions at one URL. */
  target?: string;
  etag?: string;
  lastModified?: string;
  /** The size on the wire, unless the body is known to be encoded. Across origins the encoding may be hidden. */
  length?: number;
  /** The request headers that chose the file, in lower case. `*` stands for all. */
  vary?: string[];
}

// A date counts whole seconds, so it only names a version once that second is over. Across origins the server's own
// clock is hidden, and ours may differ from it.
const SETTLED_MS = 1000;
const SETTLED_BY_OUR_CLOCK_MS = 60_000;

function varyOf({ headers, type }: Response): string[] | undefined {
  // Across origins a browser hides Vary, unless the server exposes it.
  const vary = headers.get('vary') ?? (type === 'cors' ? '*' : undefined);
  return vary?.split(',').map((name) => name.trim().toLowerCase());
}

/** `url` is the one that was asked for. */
export function versionOf(response: Response, url: string): Version {
  const { headers, url: final } = response;
  const target = isHttp(final) ? withoutSecrets(final) : undefined;
  const modified = headers.get('last-modified') ?? '';
  const date = headers.get('date');
  const latest = date ? Date.parse(date) - SETTLED_MS : Date.now() - SETTLED_BY_OUR_CLOCK_MS;
  const encoded = (headers.get('content-encoding') ?? 'identity') !== 'identity';
  return {
    target: target && target !== withoutSecrets(url) ? target : undefined,
    etag: headers.get('etag') ?? undefined,
    lastModified: Date.parse(modified) <= latest ? modified : undefined,
    length: (!encoded && Number(headers.get('content-length'))) || undefined,
    vary: varyOf(response),
  };
}

export function hasValidator({ etag, lastModified }: Version): boolean {
  return etag !== undefined || lastModified !== undefined;
}

function differInLength(a: Version, b: Version): boolean {
  return a.length !== undefined && b.length !== undefined && a.length !== b.length;
}

/** False when in doubt. */
export function isSameVersion(known: Version, now: Version): boolean {
  if (known.target !== now.target) return false;
  if (known.etag && now.etag) return known.etag === now.etag;
  return !differInLength(known, now) && known.lastModified !== undefined && known.lastModified === now.lastModified;
}

/** Whether the two say the same, however little that is. */
export function haveSameMarks(a: Version, b: Version): boolean {
  return a.target === b.target && a.etag === b.etag && a.lastModified === b.lastModified;
}

/** Whether the server describes another file than the known one. Without validators, it may do neither. */
export function contradicts(known: Version, now: Version): boolean {
  return !isSameVersion(known, now) && (!haveSameMarks(known, now) || differInLength(known, now));
}

/** A weak ETag promises the same meaning, not the same bytes. */
export function canResume({ etag, lastModified, length }: Version): boolean {
  return length !== undefined && (etag ? !etag.startsWith('W/') : lastModified !== undefined);
}

/** Whether a partial response is exactly the rest of `known`. The sizes expose a hidden encoding that only the first response had. */
export function continues(response: Response, url: string, known: Version, offset: number): boolean {
  const { length = 0 } = known;
  const now = versionOf(response, url);
  const range = response.headers.get('content-range');
  const isRest = range ? range === `bytes ${offset}-${length - 1}/${length}` : now.length === length - offset;
  return isRest && !response.headers.has('content-encoding') && isSameVersion(known, { ...now, length });
}
