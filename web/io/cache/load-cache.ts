import { describe, invalid, WeftError } from '../../base/error.js';
import { checkRecord } from '../../base/options.js';
import type { LoadOptions } from '../../base/types.js';
import { type Download, download } from '../files/download.js';
import { fileOfChunks, type ModelFile } from '../files/file.js';
import { checkHash, trustedHashes } from '../files/hash.js';
import { isHttp, shownUrl, siblingsOf } from '../files/urls.js';
import { haveSameMarks } from '../files/version.js';
import type { FileHost } from '../hosts/file-host.js';
import { commit, type Used } from './commit.js';
import { refresh, suitsRequest } from './refresh.js';
import { cacheUrl, digestOf, type Entry, isListed, keyOf, type Label, type Store, standInUrl } from './store.js';
import { differences, variantOf } from './variant.js';

interface Opened extends Used {
  /** The server was out of reach, so it may have a newer file. */
  unchecked: boolean;
}

/** The store that the option `cache` names. Undefined where the host has none. */
export function storeNamed(host: FileHost, cache: unknown): Store | undefined {
  if (cache === true || (typeof cache === 'string' && cache !== ''))
    return host.store(cache === true ? undefined : cache);
  throw invalid(`cache is ${describe(cache)}: expected true, false or a name`);
}

/** `cached` is the label of the copy that the download may replace. */
async function openDownload(
  url: string,
  { file, version }: Download,
  options: LoadOptions,
  cached?: Label,
): Promise<Opened> {
  const digest = await digestOf(file);
  const variant = await variantOf(url, version, options);
  const twin = cached?.digest === digest ? cached : undefined;
  const label = { ...version, url, size: file.size, digest, savedAt: Date.now(), variant, parts: twin?.parts };
  const stored =
    twin !== undefined &&
    haveSameMarks(twin, version) &&
    String(twin.vary) === String(version.vary) &&
    differences(twin.variant, variant).length === 0;
  return { label, file, stored, unchecked: false };
}

/** The cache, as one load uses it: files come from it at once, but go into it only when the model has loaded. */
export class LoadCache {
  readonly #host: FileHost;
  readonly #store: Store;
  readonly #files: ModelFile[] = [];
  #labels: Promise<Label[]> | undefined;
  #parts: Opened[] = [];
  #model: Opened | undefined;
  #readings = 0;

  constructor(host: FileHost, store: Store) {
    this.#host = host;
    this.#store = store;
  }

  /** Forgets what an earlier reading of the model opened. */
  begin(): void {
    this.#readings++;
    this.#model = undefined;
    this.#parts = [];
  }

  #storedLabels(): Promise<Label[]> {
    this.#labels ??= this.#store.labels().catch(() => []);
    return this.#labels;
  }

  async has(url: string): Promise<boolean> {
    return isHttp(url) && (await this.#storedLabels()).some((label) => label.url === cacheUrl(url));
  }

  /** Whether the server is out of reach, and the model was cached without a file at this URL. */
  isKnownAbsent(url: string): boolean {
    return this.#model?.unchecked === true && this.#model.label.parts?.[cacheUrl(url)] === undefined;
  }

  /** See `standInUrl`. */
  async #standInFor(given: ModelFile): Promise<Opened> {
    const digest = await digestOf(given);
    const url = standInUrl(digest);
    const labels = await this.#storedLabels();
    const own = labels.find((label) => label.url === url);
    const known = own ?? labels.find((label) => label.digest === digest);
    // Data that no model lists, as where its stand-in is lost, says nothing against this one.
    const unclaimed = labels.filter((label) => !isListed(label, labels));
    const parts = known?.parts ?? Object.fromEntries(unclaimed.map((label) => [label.url, label.digest]));
    const file = fileOfChunks([]);
    const label = { url, size: 0, digest: await digestOf(file), savedAt: Date.now(), parts };
    return { label, file, stored: own !== undefined, unchecked: false };
  }

  /** Of the copies of a part, that which the model was cached with, or else the newest. */
  async #keyOfPart(url: string): Promise<string> {
    const copies = (await this.#storedLabels())
      .filter((label) => label.url === url)
      .sort((a, b) => b.savedAt - a.savedAt);
    const best = copies.find(({ digest }) => digest === this.#model?.label.parts?.[url]) ?? copies.at(0);
    return best ? keyOf(best) : url;
  }

  /** A damaged entry counts as none, and is replaced like a changed one. */
  async #copyOf(url: string, key: string, options: LoadOptions): Promise<Entry | undefined> {
    try {
      const entry = await this.#store.get(key);
      if (!entry) return undefined;
      this.#files.push(entry.file);
      checkHash(this.#host, entry.file, url, trustedHashes(options));
      return entry.label.url === url && entry.label.digest === (await digestOf(entry.file)) ? entry : undefined;
    } catch {
      return undefined;
    }
  }

  async #get(url: string, key: string, options: LoadOptions): Promise<Opened> {
    const copy = await this.#copyOf(url, key, options);
    const adopt = (fresh: Download): Promise<Opened> => {
      this.#files.push(fresh.file);
      return openDownload(url, fresh, options, copy?.label);
    };
    if (!copy || !(await suitsRequest(copy.label, options))) return adopt(await download(this.#host, url, options));
    // If the server has just failed to answer for the model, asking for each part would only add waits.
    const result = this.#model?.unchecked ? 'unchecked' : await refresh(this.#host, copy, options);
    if (typeof result !== 'string') return adopt(result);
    // A model is read again only after the server has shown a new release.
    if (result === 'unchecked' && this.#readings > 1) {
      throw new WeftError('io', `cannot download ${shownUrl(url)}: the server failed after it had changed the model`);
    }
    options.onProgress?.({ url, loaded: copy.file.size, total: copy.file.size });
    return { ...copy, stored: true, unchecked: result === 'unchecked' };
  }

  /** Whether the files that are open were cached together, and so are known to be of one version. */
  isStoredVersion(): boolean {
    const model = this.#model;
    return model !== undefined && this.#parts.every(({ label }) => isListed(label, [model.label]));
  }

  /** One version's graph would run on another's weights without complaint, and give wrong answers. */
  #checkSameVersion(model: Opened): void {
    const unchecked = [model, ...this.#parts].find((opened) => opened.unchecked);
    const stranger = this.#parts.find(({ label }) => !isListed(label, [model.label]));
    if (!unchecked || !stranger) return;
    throw new WeftError(
      'io',
      `cannot download ${shownUrl(unchecked.label.url)}, and its cached copy will not do: ${shownUrl(stranger.label.url)} is not the file that this version of the model was cached with`,
    );
  }

  /** Opens a file that has passed the option `sha256`. It stays open until `close`, as it may have to be stored again. */
  async openModel(url: string, options: LoadOptions): Promise<Download> {
    this.#model = await this.#get(cacheUrl(url), cacheUrl(url), options);
    const { label, file } = this.#model;
    const siblings = (location: string): string[] => {
      const all = siblingsOf(url, label.target)?.(location) ?? [];
      // Offline, the search would not get past the first place that has no copy.
      return [...new Set([...all.filter((place) => label.parts?.[place]), ...all])];
    };
    return { file: { size: file.size, read: file.read, siblings }, version: label };
  }

  /** Like `openModel`, for the external data of `model`. */
  async openPart(url: string, model: ModelFile, options: LoadOptions): Promise<Download> {
    this.#model ??= await this.#standInFor(model);
    const opened = await this.#get(cacheUrl(url), await this.#keyOfPart(cacheUrl(url)), options);
    this.#parts.push(opened);
    this.#checkSameVersion(this.#model);
    const { label, file } = opened;
    return { file: { size: file.size, read: file.read }, version: label };
  }

  /** Stores what is new. It never fails: a load does not depend on its cache. */
  async commit(): Promise<void> {
    const model = this.#model;
    if (model) await commit(this.#store, model, this.#parts).catch(() => {});
  }

  /** Hands over the open files, which the caller must then close. */
  takeFiles(): ModelFile[] {
    return this.#files.splice(0);
  }

  close(): void {
    for (const file of this.takeFiles()) file.close?.();
  }
}

/** Calls `load` with the cache that the options ask for, if any, and stores its files if it succeeds. */
export async function withCache<T>(
  host: FileHost,
  options: LoadOptions,
  load: (cache?: LoadCache) => Promise<T>,
): Promise<T> {
  const name = checkRecord(options, 'options').cache ?? false;
  const store = name === false ? undefined : storeNamed(host, name);
  if (!store) return load();
  const cache = new LoadCache(host, store);
  try {
    const result = await load(cache);
    await cache.commit();
    return result;
  } finally {
    cache.close();
  }
}
