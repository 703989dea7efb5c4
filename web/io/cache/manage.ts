import { wrapError } from '../../base/error.js';
import { checkRecord } from '../../base/options.js';
import type { CachedFile, CacheOptions, ClearCacheOptions } from '../../base/types.js';
import { candidatesFor, plainSource } from '../files/locate.js';
import type { FileHost } from '../hosts/file-host.js';
import { storeNamed } from './load-cache.js';
import { cacheUrl, isListed, isStandIn, keyOf, type Store } from './store.js';

export async function listFiles(host: FileHost, options: CacheOptions = {}): Promise<CachedFile[]> {
  const store = storeNamed(host, checkRecord(options, 'options').cache ?? true);
  // A cache that cannot be read holds nothing that a load could use.
  const labels = (await store?.labels().catch(() => undefined)) ?? [];
  return labels
    .filter((label) => !isStandIn(label))
    .map(({ url, size, savedAt }) => ({ url, size, savedAt }))
    .sort((a, b) => (a.url < b.url ? -1 : 1));
}

async function removeModel(store: Store, url: string): Promise<void> {
  const labels = await store.labels();
  const parts = labels.find((label) => label.url === url)?.parts ?? {};
  const others = labels.filter((label) => label.url !== url);
  const unwanted = labels.filter((label) => label.url === url || (label.url in parts && !isListed(label, others)));
  // An entry whose label is damaged is not among them.
  for (const key of new Set([url, ...unwanted.map(keyOf)])) await store.delete(key);
}

export async function clearFiles(host: FileHost, options: ClearCacheOptions = {}): Promise<void> {
  const store = storeNamed(host, checkRecord(options, 'options').cache ?? true);
  if (!store) return;
  try {
    if (options.url === undefined) return await store.clear();
    const [source, given] = plainSource(host, String(options.url), {});
    for (const candidate of candidatesFor(host, source, given))
      await removeModel(store, cacheUrl(String(candidate.source)));
  } catch (error) {
    throw wrapError('io', 'cannot clear the cache', error);
  }
}
