import { classOf, describe, invalid, wrapError } from '../error.js';
import type { Host } from '../hosts/host.js';
import type { LoadOptions, ModelSource } from '../types.js';
import { download, readResponse } from './download.js';
import { fileOfChunks, type ModelFile } from './file.js';
import { checkHash, trustedHashes } from './hash.js';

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

type CachedOpener = (url: string) => Promise<ModelFile>;

async function openUrl(url: string, options: LoadOptions, openCached?: CachedOpener): Promise<ModelFile> {
  return openCached && /^https?:/i.test(url) ? openCached(url) : (await download(url, options)).file;
}

async function openUnchecked(
  host: Host,
  source: ModelSource,
  options: LoadOptions,
  openCached?: CachedOpener,
): Promise<ModelFile> {
  // The caller may reuse its bytes while deferred weights are still to be read.
  const fileOf = (bytes: Uint8Array): ModelFile => fileOfChunks([options.deferred ? bytes.slice() : bytes]);
  if (ArrayBuffer.isView(source)) return fileOf(new Uint8Array(source.buffer, source.byteOffset, source.byteLength));
  switch (classOf(source)) {
    case 'String':
    case 'URL':
      return host.openLocal?.(String(source)) ?? openUrl(host.resolveUrl(String(source)), options, openCached);
    case 'ArrayBuffer':
    case 'SharedArrayBuffer':
      return fileOf(new Uint8Array(source as ArrayBufferLike));
    case 'ModelFile':
      return source as unknown as ModelFile;
    case 'Blob':
    case 'File':
      return (options.deferred && blobInPlace(source as Blob)) || readBlob(source as Blob);
    case 'Response':
      return (await readResponse(source as Response, options)).file;
    default:
      throw invalid(`the model is ${describe(source)}: expected a URL, a path, bytes, a Blob, a Response or a Graph`);
  }
}

export async function openSource(
  host: Host,
  source: ModelSource,
  options: LoadOptions,
  openCached?: CachedOpener,
): Promise<ModelFile> {
  const trusted = trustedHashes(options);
  const file = await openUnchecked(host, source, options, openCached);
  try {
    const isNamed = ['String', 'URL'].includes(classOf(source)) && !String(source).startsWith('data:');
    await checkHash(file, isNamed ? String(source) : 'the file', trusted);
    return file;
  } catch (error) {
    file.close?.();
    throw error;
  }
}
