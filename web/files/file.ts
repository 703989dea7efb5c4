/** A file that the engine can read from at will, without holding a copy. */
export interface ModelFile {
  size: number;
  read(offset: number, target: Uint8Array): void;
  close?(): void;
  /** The path or URL of a file in the same folder or below it, if this one has a folder. */
  sibling?(location: string): string;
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
