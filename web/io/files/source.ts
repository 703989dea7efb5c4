import { classOf, describe, invalid, wrapError } from '../../base/error.js';
import type { LoadOptions, ModelSource } from '../../base/types.js';
import type { FileHost } from '../hosts/file-host.js';
import { download, readResponse } from './download.js';
import { fileOfChunks, type ModelFile } from './file.js';
import { checkHash, trustedHashes } from './hash.js';
import { isHttp } from './urls.js';

/** A file that is already open, as a source. */
export function sourceOfFile(file: ModelFile): ModelSource {
  return { ...file, [Symbol.toStringTag]: 'ModelFile' } as unknown as ModelSource;
}

// Hosts limit the size of one buffer, but not of a Blob.
const BLOB_PIECE = 2 ** 28;

async function readBlob(blob: Blob): Promise<ModelFile> {
  const chunks: Uint8Array[] = [];
  try {
    for (let start = 0; start < blob.size; start += BLOB_PIECE) {
      chunks.push(new Uint8Array(await blob.slice(start, start + BLOB_PIECE).arrayBuffer()));
    }
  } catch (error) {
    throw wrapError('io', 'cannot read the Blob', error);
  }
  return fileOfChunks(chunks);
}

declare const FileReaderSync: (new () => { readAsArrayBuffer(blob: Blob): ArrayBuffer }) | undefined;

/** Only a worker on the web can read a Blob a part at a time without waiting. */
function blobInPlace(blob: Blob): ModelFile | undefined {
  if (typeof FileReaderSync !== 'function') return undefined;
  const reader = new FileReaderSync();
  return {
    size: blob.size,
    read(offset, target) {
      for (let done = 0; done < target.length; done += BLOB_PIECE) {
        const piece = blob.slice(offset + done, offset + Math.min(done + BLOB_PIECE, target.length));
        target.set(new Uint8Array(reader.readAsArrayBuffer(piece)), done);
      }
    },
  };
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
      return (options.deferred && blobInPlace(source as Blob)) || readBlob(source as Blob);
    default:
      throw invalid(`the model is ${describe(source)}: expected a URL, a path, bytes, a Blob, a Response or a Graph`);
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
  if (classOf(source) === 'Response') return (await readResponse(source as Response, options)).file;
  const isNamed = ['String', 'URL'].includes(classOf(source));
  const file = isNamed ? host.openLocal?.(String(source)) : await openGiven(source, options);
  if (!file) {
    const url = host.resolveUrl(String(source));
    return openHttp && isHttp(url) ? openHttp(url) : (await download(url, options)).file;
  }
  try {
    await checkHash(file, isNamed ? String(source) : 'the file', trusted);
    return file;
  } catch (error) {
    file.close?.();
    throw error;
  }
}
