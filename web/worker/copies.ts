// Copies of a caller's arguments that can be transferred to the worker, so that the caller's own are never detached.

import { classOf } from '../base/error.js';
import { allocate } from '../base/feeds.js';
import type { AdapterFiles, AdapterSource, LoadOptions, ModelSource } from '../base/types.js';
import type { Host } from '../engine/host.js';
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS, adapterFiles } from '../io/files/adapter-files.js';
import { openSource } from '../io/files/source.js';
import type { SentSource } from './protocol.js';

// Copying this much takes a few milliseconds, after which the page gets a turn.
const PIECE_BYTES = 4 * 2 ** 20;

/** Options that can be cloned, even if a framework wrapped them in proxies. The worker checks them. */
export function copyOptions<T extends object>(options: T): T {
  const copy = (value: unknown): unknown => {
    if (Array.isArray(value)) return [...value];
    if (classOf(value) === 'Object') return { ...(value as object) };
    if (classOf(value) === 'URL') return String(value);
    // A function cannot be cloned. What stands in for it is refused by any option that the worker reads.
    return typeof value === 'function' ? {} : value;
  };
  return Object.fromEntries(Object.entries(options).map(([key, value]) => [key, copy(value)])) as T;
}

/** The worker opens URLs, paths and Blobs itself. A relative URL is the page's, not the worker's. */
export async function copySource(host: Host, source: ModelSource, options: LoadOptions): Promise<SentSource> {
  const kind = classOf(source);
  if (kind === 'String' || kind === 'URL') return host.resolveUrl(String(source));
  // Node cannot clone a Blob that reads from a file.
  if ((kind === 'Blob' || kind === 'File') && !host.openLocal) return source as Blob;
  // The worker checks the hash.
  const file = await openSource(host, source, { ...options, deferred: false, sha256: undefined });
  const chunks: Uint8Array[] = [];
  for (let offset = 0; offset < file.size; offset += PIECE_BYTES) {
    if (offset > 0) await host.nextTask();
    options.signal?.throwIfAborted();
    const chunk = allocate(Math.min(PIECE_BYTES, file.size - offset), 'the model');
    file.read(offset, chunk);
    chunks.push(chunk);
  }
  return { chunks, url: kind === 'Response' ? (source as Response).url : undefined };
}

export async function copyAdapter(
  host: Host,
  adapter: AdapterSource,
  options: LoadOptions,
): Promise<AdapterFiles<SentSource>> {
  const files = adapterFiles(host, adapter);
  return {
    [ADAPTER_CONFIG]: await copySource(host, files[ADAPTER_CONFIG], options),
    [ADAPTER_WEIGHTS]: await copySource(host, files[ADAPTER_WEIGHTS], options),
  };
}
