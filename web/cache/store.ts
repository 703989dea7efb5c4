import { wrapError } from '../error.js';
import type { ModelFile } from '../files/file.js';
import { sha256 } from '../files/hash.js';
import type { Version } from '../files/version.js';

/** Kept as JSON with each file. Later releases must read it, so fields may be added but never changed. */
export interface Label extends Version {
  url: string;
  size: number;
  /** See `digestOf`. */
  digest: string;
  /** Milliseconds since 1970. */
  savedAt: number;
  /** For a model: the digests of the external data that it was loaded with, by URL. */
  parts?: Record<string, string>;
}

export interface Entry {
  label: Label;
  file: ModelFile;
}

/** Where a host keeps files. Any method may fail, and `put` stores all of an entry or nothing. */
export interface Store {
  get(url: string): Promise<Entry | undefined>;
  put(entry: Entry): Promise<void>;
  delete(url: string): Promise<void>;
  /** Those that can be read. */
  labels(): Promise<Label[]>;
  clear(): Promise<void>;
}

// Part of the stored format, because digests depend on it.
const BLOCK = 2 ** 22;

export function* blocksOf(file: ModelFile): Generator<Uint8Array<ArrayBuffer>> {
  for (let offset = 0; offset < file.size; offset += BLOCK) {
    const block = new Uint8Array(Math.min(BLOCK, file.size - offset));
    file.read(offset, block);
    yield block;
  }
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

/** The URL that a file is stored under: normalised, and without its fragment. */
export function keyOf(url: string): string {
  try {
    return new URL(url).href.split('#')[0];
  } catch (error) {
    throw wrapError('invalid-input', `"${url}" is not a URL`, error);
  }
}
