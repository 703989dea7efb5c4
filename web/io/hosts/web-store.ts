// The cache in Cache Storage. docs/caching.md gives the layout, which later releases must keep reading.
import { keyOf, type Label, parseLabel, readableLabels, type Store } from '../cache/store.js';
import { openBlob } from '../files/blob.js';
import { blocksOf } from '../files/file.js';

const LABEL = 'weftnn-label';

// Under its real URL, a service worker's `caches.match` would answer the check for a newer file with this copy.
const requestFor = (key: string): string => `https://weftnn.invalid/${encodeURIComponent(key)}`;

const labelOf = (response?: Response): Label => parseLabel(decodeURIComponent(response?.headers.get(LABEL) ?? ''));

function cacheStorage(): CacheStorage | undefined {
  try {
    // Absent on an insecure origin, and a sandboxed frame may not even ask.
    return globalThis.caches;
  } catch {
    return undefined;
  }
}

export function webStore(name?: string): Store | undefined {
  const storage = cacheStorage();
  if (!storage) return undefined;
  const cacheName = name === undefined ? 'weftnn-v1' : `weftnn-v1:${name}`;
  return {
    async get(key) {
      const response = await storage.match(requestFor(key), { cacheName });
      if (!response?.body) return undefined;
      return { label: labelOf(response), file: await openBlob(await response.blob()) };
    },

    async put({ label, file }) {
      const blocks = blocksOf(file);
      const body = new ReadableStream({
        pull(controller) {
          const { value } = blocks.next();
          if (value) controller.enqueue(value.slice());
          else controller.close();
        },
      });
      const headers = { [LABEL]: encodeURIComponent(JSON.stringify(label)) };
      await (await storage.open(cacheName)).put(requestFor(keyOf(label)), new Response(body, { headers }));
    },

    async delete(key) {
      await (await storage.open(cacheName)).delete(requestFor(key));
    },

    async labels() {
      if (!(await storage.has(cacheName))) return [];
      const cache = await storage.open(cacheName);
      return readableLabels(await cache.keys(), async (request) => labelOf(await cache.match(request)));
    },

    async clear() {
      await storage.delete(cacheName);
    },
  };
}
