import { wrapError } from '../error.js';
import type { Host } from '../hosts/host.js';
import { checkRecord } from '../options.js';
import type { CachedFile, CacheOptions, ClearCacheOptions } from '../types.js';
import { storeNamed } from './load-cache.js';
import { keyOf } from './store.js';

export async function listFiles(host: Host, options: CacheOptions = {}): Promise<CachedFile[]> {
  const store = storeNamed(host, checkRecord(options, 'options').cache ?? true);
  // A cache that cannot be read holds nothing that a load could use.
  const labels = (await store?.labels().catch(() => undefined)) ?? [];
  return labels.map(({ url, size, savedAt }) => ({ url, size, savedAt })).sort((a, b) => (a.url < b.url ? -1 : 1));
}

export async function clearFiles(host: Host, options: ClearCacheOptions = {}): Promise<void> {
  const store = storeNamed(host, checkRecord(options, 'options').cache ?? true);
  if (!store) return;
  try {
    if (options.url === undefined) return await store.clear();
    const url = keyOf(host.resolveUrl(String(options.url)));
    const labels = await store.labels();
    const parts = new Set(Object.keys(labels.find((label) => label.url === url)?.parts ?? {}));
    for (const other of labels.filter((label) => label.url !== url)) {
      for (const shared of Object.keys(other.parts ?? {})) parts.delete(shared);
    }
    for (const file of [url, ...parts]) await store.delete(file);
  } catch (error) {
    throw wrapError('io', 'cannot clear the cache', error);
  }
}
