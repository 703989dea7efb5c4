import { classOf, describe, invalid } from '../../base/error.js';
import type { LoadOptions, ModelSource } from '../../base/types.js';
import type { FileHost } from '../hosts/file-host.js';
import { openBlob } from './blob.js';
import { download, readResponse } from './download.js';
import { fileOfChunks, type ModelFile } from './file.js';
import { checkHash, trustedHashes } from './hash.js';
import { isHttp } from './urls.js';

/** A file that is already open, as a source. */
export function sourceOfFile(file: ModelFile): ModelSource {
  return { ...file, [Symbol.toStringTag]: 'ModelFile' } as unknown as ModelSource;
}

async function openGiven(source: ModelSource, options: LoadOptions): Promise<ModelFile> {
  // The caller may reuse its bytes while deferred weights are still to be read.
  const fileOf = (bytes: Uint8Array): ModelFile => fileOfChunks([options.deferred ? bytes.slice() : bytes]);
  if (ArrayBuffer.isView(source)) return fileOf(new Uint8Array(source.buffer, source.byteOffset, source.byteLength));
  switch (classOf(source)) {
    case 'ArrayBuffer':
    case 'SharedArrayBuffer':
      return fileOf(new Uint8Array(source as ArrayBufferLike));
    case 'ModelFile':
      return source as unknown as ModelFile;
    case 'Blob':
    case 'File':
      return openBlob(source as Blob);
    default:
      throw invalid(
        `the model is ${describe(source)}: expected a URL, a path, bytes, a Blob, a list of Files, a Response or a Graph`,
      );
  }
}

/** Opens a file that has passed the option `sha256`, as the one from `openHttp` must have. */
export async function openSource(
  host: FileHost,
  source: ModelSource,
  options: LoadOptions,
  openHttp?: (url: string) => Promise<ModelFile>,
): Promise<ModelFile> {
  const trusted = trustedHashes(options);
  if (classOf(source) === 'Response') return (await readResponse(host, source as Response, options)).file;
  const isNamed = ['String', 'URL'].includes(classOf(source));
  const file = isNamed ? host.openLocal?.(String(source)) : await openGiven(source, options);
  if (!file) {
    const url = host.resolveUrl(String(source));
    return openHttp && isHttp(url) ? openHttp(url) : (await download(host, url, options)).file;
  }
  try {
    checkHash(host, file, isNamed ? String(source) : 'the file', trusted);
    return file;
  } catch (error) {
    file.close?.();
    throw error;
  }
}
