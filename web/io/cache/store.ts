import { blocksOf, type ModelFile } from '../files/file.js';
import { sha256 } from '../files/hash.js';
import { parseUrl } from '../files/urls.js';
import type { Version } from '../files/version.js';
import type { Variant } from './variant.js';

const STAND_IN = 'model:';

/** Kept as JSON with each file. Later releases must read it, so fields may be added but never changed. */
export interface Label extends Version {
  url: string;
  /** What the entry is stored under, if not its URL: new external data goes beside the old, not over it. */
  key?: string;
  size: number;
  /** See `digestOf`. */
  digest: string;
  /** Milliseconds since 1970. */
  savedAt: number;
  variant?: Variant;
  /** For a model: the digests of the external data that it was loaded with, by URL. */
  parts?: Record<string, string>;
}

export interface Entry {
  label: Label;
  file: ModelFile;
}

/** Where a host keeps files. Any method may fail, and `put` stores all of an entry or nothing. */
export interface Store {
  get(key: string): Promise<Entry | undefined>;
  put(entry: Entry): Promise<void>;
  delete(key: string): Promise<void>;
  /** Those that can be read. */
  labels(): Promise<Label[]>;
  clear(): Promise<void>;
}

/** The hash of the blocks' hashes, since Web Crypto cannot hash a file piece by piece. */
export async function digestOf(file: ModelFile): Promise<string> {
  let hashes = '';
  for (const block of blocksOf(file)) hashes += await sha256(block);
  return sha256(hashes);
}

/** Throws if the text is not a label. */
export function parseLabel(text: string): Label {
  const label: Label = JSON.parse(text);
  if (typeof label.url !== 'string' || !Number.isSafeInteger(label.size)) throw new Error('the entry is damaged');
  return label;
}

/** The labels that `read` can get from these places. */
export async function readableLabels<T>(places: readonly T[], read: (place: T) => Promise<Label>): Promise<Label[]> {
  const results = await Promise.allSettled(places.map(read));
  return results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
}

/** The URL that a label has: normalised, and without its fragment. */
export function cacheUrl(url: string): string {
  return parseUrl(url).href.split('#')[0];
}

export function keyOf(label: Label): string {
  return label.key ?? label.url;
}

/**
 * A model that the caller gives, as bytes or a Response, is not stored. An empty entry under this URL stands in for it,
 * and lists the external data that it was loaded with.
 */
export function standInUrl(digest: string): string {
  return `${STAND_IN}${digest}`;
}

export function isStandIn({ url }: Label): boolean {
  return url.startsWith(STAND_IN);
}

/** Whether one of these models was cached with this very file as its external data. */
export function isListed(part: Label, models: readonly Label[]): boolean {
  return models.some(({ parts }) => parts?.[part.url] === part.digest);
}
