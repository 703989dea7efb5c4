import { describe, invalid, WeftError } from '../error.js';
import { discard, download, isOutage, Outage, request, siblingOf, stallLimit } from '../files/download.js';
import type { ModelFile } from '../files/file.js';
import { checkHash, trustedHashes } from '../files/hash.js';
import { isSameVersion, versionOf } from '../files/version.js';
import type { Host } from '../hosts/host.js';
import { checkRecord } from '../options.js';
import type { LoadOptions } from '../types.js';
import { digestOf, type Entry, keyOf, type Label, type Store } from './store.js';

// How long a load that has a copy waits to hear whether there is a newer one.
const CHECK_MS = 5000;

interface Used extends Entry {
  /** The store has this very label. */
  stored: boolean;
  /** The server was out of reach, so it may have a newer file. */
  unchecked: boolean;
}

/** The store that the option `cache` names. Undefined where the host has none. */
export function storeNamed(host: Host, cache: unknown): Store | undefined {
  if (cache === true || (typeof cache === 'string' && cache !== ''))
    return host.store(cache === true ? undefined : cache);
  throw invalid(`cache is ${describe(cache)}: expected true, false or a name`);
}

/** Asks whether a copy is current. The answer may be the new file itself. Throws an Outage if there is no answer. */
async function check(label: Label, options: LoadOptions): Promise<'same' | 'changed' | Response> {
  const { url, etag, lastModified } = label;
  const ask = async (init: RequestInit): Promise<Response> => {
    const response = await request(
      url,
      { ...init, cache: 'no-store' },
      Math.min(CHECK_MS, stallLimit(options)),
      options.signal,
    );
    // 501 is how some servers refuse HEAD.
    if (!isOutage(response.status) || response.status === 501) return response;
    discard(response);
    throw new Outage(`HTTP ${response.status}`);
  };
  const isSame = (response: Response): boolean =>
    response.status === 304 || (response.ok && isSameVersion(label, versionOf(response)));

  // Across origins a condition needs a preflight, which many servers refuse. HEAD needs none.
  if (globalThis.origin === undefined || globalThis.origin === new URL(url).origin) {
    try {
      const headers: Record<string, string> = {};
      if (etag) headers['If-None-Match'] = etag;
      // If-Modified-Since would miss a return to an older file, so dates are compared here.
      if (etag || !lastModified) {
        const response = await ask({ headers });
        if (!isSame(response)) return response;
        discard(response);
        return 'same';
      }
    } catch (error) {
      // A redirect to another origin may have failed its preflight, which looks like any failure of the network.
      if (!(error instanceof Outage && error.cause && globalThis.origin)) throw error;
    }
  }
  const head = await ask({ method: 'HEAD' });
  if (head.ok) return isSame(head) ? 'same' : 'changed';
  const response = await ask({});
  if (!isSame(response)) return response;
  discard(response);
  return 'same';
}

/** The cache, as one load uses it: files come from it at once, but go into it only when the model has loaded. */
export class LoadCache {
  readonly #store: Store;
  readonly #options: LoadOptions;
  readonly #opened: ModelFile[] = [];
  readonly #parts: Used[] = [];
  #model: Used | undefined;

  constructor(store: Store, options: LoadOptions) {
    this.#store = store;
    this.#options = options;
  }

  /** A damaged entry counts as none, and is replaced like a changed one. */
  async #copyOf(url: string): Promise<Entry | undefined> {
    try {
      const entry = await this.#store.get(url);
      if (!entry) return undefined;
      this.#opened.push(entry.file);
      await checkHash(entry.file, url, trustedHashes(this.#options));
      return entry.label.url === url && entry.label.digest === (await digestOf(entry.file)) ? entry : undefined;
    } catch {
      return undefined;
    }
  }

  async #get(url: string): Promise<Used> {
    const copy = await this.#copyOf(url);
    const reuse = (entry: Entry, unchecked: boolean): Used => {
      this.#options.onProgress?.({ url, loaded: entry.file.size, total: entry.file.size });
      return { ...entry, stored: true, unchecked };
    };
    // The server has just failed to answer for the model, so asking for each part would only add waits.
    if (copy && this.#model?.unchecked) return reuse(copy, true);
    try {
      const answer = copy ? await check(copy.label, this.#options) : 'changed';
      if (copy && answer === 'same') return reuse(copy, false);
      const { file, version } = await download(url, this.#options, typeof answer === 'string' ? undefined : answer);
      const digest = await digestOf(file);
      const old = copy?.label.digest === digest ? copy.label : undefined;
      const label = { ...version, url, size: file.size, digest, savedAt: Date.now(), parts: old?.parts };
      const stored = old !== undefined && old.etag === version.etag && old.lastModified === version.lastModified;
      return { label, file, stored, unchecked: false };
    } catch (error) {
      if (copy && error instanceof Outage) return reuse(copy, true);
      throw error;
    }
  }

  /** One version's graph would run on another's weights without complaint, and give wrong answers. */
  #checkSameVersion(model: Used): void {
    const unchecked = [model, ...this.#parts].find((used) => used.unchecked);
    const stranger = this.#parts.find(({ label }) => model.label.parts?.[label.url] !== label.digest);
    if (!unchecked || !stranger) return;
    throw new WeftError(
      'io',
      `cannot download ${unchecked.label.url}, and its cached copy will not do: ${stranger.label.url} is not the file that this version of the model was cached with`,
    );
  }

  readonly openModel = (url: string): Promise<ModelFile> => this.#open(url, 'model');
  readonly openPart = (url: string): Promise<ModelFile> => this.#open(url, 'part');

  async #open(url: string, role: 'model' | 'part'): Promise<ModelFile> {
    const used = await this.#get(keyOf(url));
    if (role === 'model') this.#model = used;
    else this.#parts.push(used);
    if (this.#model) this.#checkSameVersion(this.#model);
    // It stays open until `close`, as it may have to be stored again.
    return { size: used.file.size, read: used.file.read, sibling: siblingOf(url) };
  }

  /** Stores what is new. It never fails: a load does not depend on its cache. */
  async commit(): Promise<void> {
    const model = this.#model;
    const entries = this.#parts.filter(({ stored }) => !stored);
    if (model) {
      const parts = Object.fromEntries(this.#parts.map(({ label }) => [label.url, label.digest]));
      const isListed = Object.entries(parts).every(([url, digest]) => model.label.parts?.[url] === digest);
      if (!model.stored || !isListed) entries.push({ ...model, label: { ...model.label, parts } });
    }
    for (const entry of entries) {
      await this.#store
        .put(entry)
        .catch(async () => {
          // The outdated copy must not be served again, and its room may be all that was missing.
          await this.#store.delete(entry.label.url);
          await this.#store.put(entry);
        })
        .catch(() => {});
    }
  }

  /** Hands over the open files, which the caller must then close. */
  takeFiles(): ModelFile[] {
    return this.#opened.splice(0);
  }

  close(): void {
    for (const file of this.takeFiles()) file.close?.();
  }
}

/** Calls `load` with the cache that the options ask for, if any, and stores its files if it succeeds. */
export async function withCache<T>(
  host: Host,
  options: LoadOptions,
  load: (cache?: LoadCache) => Promise<T>,
): Promise<T> {
  const name = checkRecord(options, 'options').cache ?? false;
  const store = name === false ? undefined : storeNamed(host, name);
  if (!store) return load();
  const cache = new LoadCache(store, options);
  try {
    const result = await load(cache);
    await cache.commit();
    return result;
  } finally {
    cache.close();
  }
}
