import { WeftError, wrapError } from '../error.js';
import type { LoadOptions } from '../types.js';
import { fileOfChunks, type ModelFile } from './file.js';

async function readBody(response: Response, url: string, { signal, onProgress }: LoadOptions): Promise<Uint8Array[]> {
  // The length of an encoded body is that of the compressed bytes, and says nothing of those that arrive here.
  const declared = response.headers.has('content-encoding') ? 0 : Number(response.headers.get('content-length'));
  const chunks: Uint8Array[] = [];
  let loaded = 0;
  const reader = response.body?.getReader();
  const cancel = (): unknown => reader?.cancel().catch(() => {});
  signal?.addEventListener('abort', cancel);
  try {
    for (let next = await reader?.read(); next?.value; next = await reader?.read()) {
      chunks.push(next.value);
      loaded += next.value.length;
      onProgress?.({ url, loaded, total: declared >= loaded ? declared : undefined });
    }
  } finally {
    signal?.removeEventListener('abort', cancel);
    cancel();
  }
  signal?.throwIfAborted();
  if (declared !== loaded) onProgress?.({ url, loaded, total: loaded });
  return chunks;
}

/** Fetches a URL, or reads a response that the caller fetched. */
export async function download(source: string | Response, options: LoadOptions): Promise<ModelFile> {
  const url = typeof source === 'string' ? source : source.url;
  const name = url.startsWith('data:') ? 'a data URL' : url || 'the response';
  try {
    const response = typeof source === 'string' ? await fetch(url, { signal: options.signal }) : source;
    if (!response.ok) {
      response.body?.cancel().catch(() => {});
      throw new WeftError('io', `cannot download ${name}: HTTP ${response.status} ${response.statusText}`.trim());
    }
    const file = fileOfChunks(await readBody(response, url, options));
    // Escaping each part keeps "%2e%2e", "?" and "#" in a location from meaning anything to the URL parser.
    if (/^(?!data:|blob:)./.test(url)) {
      file.sibling = (location) => new URL(location.split('/').map(encodeURIComponent).join('/'), url).href;
    }
    return file;
  } catch (error) {
    options.signal?.throwIfAborted();
    throw wrapError('io', `cannot download ${name}`, error);
  }
}
