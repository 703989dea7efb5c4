import { wrapError } from '../../base/error.js';
import { fileOfChunks, type ModelFile } from './file.js';
import type { Shelf } from './spool.js';

// Hosts limit the size of one buffer, but not of a Blob.
const PIECE_BYTES = 2 ** 24;

// Only a worker on the web has it, and so can read a Blob a part at a time without waiting.
declare const FileReaderSync: (new () => { readAsArrayBuffer(blob: Blob): ArrayBuffer }) | undefined;

function blobInPlace(blob: Blob): ModelFile | undefined {
  if (typeof FileReaderSync !== 'function') return undefined;
  const reader = new FileReaderSync();
  return {
    size: blob.size,
    read(offset, target) {
      for (let done = 0; done < target.length; done += PIECE_BYTES) {
        const piece = blob.slice(offset + done, offset + Math.min(done + PIECE_BYTES, target.length));
        target.set(new Uint8Array(reader.readAsArrayBuffer(piece)), done);
      }
    },
  };
}

export async function openBlob(blob: Blob): Promise<ModelFile> {
  const inPlace = blobInPlace(blob);
  if (inPlace) return inPlace;
  const chunks: Uint8Array[] = [];
  try {
    for (let start = 0; start < blob.size; start += PIECE_BYTES) {
      chunks.push(new Uint8Array(await blob.slice(start, start + PIECE_BYTES).arrayBuffer()));
    }
  } catch (error) {
    throw wrapError('io', 'cannot read the Blob', error);
  }
  return fileOfChunks(chunks);
}

/** A browser keeps Blobs outside the worker, and large ones on disk. */
export function blobShelf(): Shelf | undefined {
  if (typeof FileReaderSync !== 'function') return undefined;
  let blob = new Blob();
  return {
    batchBytes: 2 ** 22,
    add(chunks) {
      const longer = new Blob([blob, ...(chunks as Uint8Array<ArrayBuffer>[])]);
      // A Blob for which there was no room fails only when it is read.
      blobInPlace(longer)?.read(longer.size - 1, new Uint8Array(1));
      blob = longer;
    },
    read: (offset, target) => blobInPlace(blob)?.read(offset, target),
    close() {
      blob = new Blob();
    },
  };
}
