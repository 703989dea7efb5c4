/** A file that the engine can read from at will, without holding a copy. */
export interface ModelFile {
  size: number;
  read(offset: number, target: Uint8Array): void;
  close?(): void;
  /** The paths or URLs at which to look for a file in the same folder or below it, if this one has a folder. */
  siblings?(location: string): string[];
}

// Part of the cache's stored format, because digests depend on it.
const BLOCK = 2 ** 22;

/** Each block is valid only until the next is asked for. */
export function* blocksOf(file: ModelFile): Generator<Uint8Array<ArrayBuffer>> {
  const buffer = new Uint8Array(Math.min(BLOCK, file.size));
  for (let offset = 0; offset < file.size; offset += BLOCK) {
    const block = buffer.subarray(0, file.size - offset);
    file.read(offset, block);
    yield block;
  }
}

/** A copy of at most `count` bytes. */
export function firstBytes(file: ModelFile, count: number): Uint8Array {
  const bytes = new Uint8Array(Math.min(file.size, count));
  file.read(0, bytes);
  return bytes;
}

export function haveSameBytes(a: ModelFile, b: ModelFile): boolean {
  if (a.size !== b.size) return false;
  const others = blocksOf(b);
  for (const block of blocksOf(a)) {
    const other: Uint8Array = others.next().value;
    for (let i = 0; i < block.length; i++) if (block[i] !== other[i]) return false;
  }
  return true;
}

export function startsWith(file: ModelFile, start: ModelFile): boolean {
  return start.size <= file.size && haveSameBytes({ size: start.size, read: file.read }, start);
}

/** A file in pieces, as a download arrives. Joining them would need the memory twice. */
export function fileOfChunks(chunks: readonly Uint8Array[]): ModelFile {
  let size = 0;
  const ends = chunks.map((chunk) => {
    size += chunk.length;
    return size;
  });
  return {
    size,
    read(offset, target) {
      let index = 0;
      for (let high = ends.length - 1; index < high; ) {
        const middle = (index + high) >> 1;
        if (ends[middle] > offset) high = middle;
        else index = middle + 1;
      }
      for (let done = 0; done < target.length; index++) {
        const start = offset + done - (ends[index] - chunks[index].length);
        const piece = chunks[index].subarray(start, start + target.length - done);
        target.set(piece, done);
        done += piece.length;
      }
    },
  };
}

/** Takes a file's bytes in order. They are valid only during the call. */
export type Sink = (bytes: Uint8Array) => void;
