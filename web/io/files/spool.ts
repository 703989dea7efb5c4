import { fileOfChunks, type ModelFile } from './file.js';

/** Where a host keeps the bytes of a download outside this thread's memory. */
export interface Shelf {
  /** How much it should be given at a time. A chunk that waits may outlive a quick collection of garbage. */
  batchBytes: number;
  /** Appends all of them, or throws. */
  add(chunks: readonly Uint8Array[]): void;
  read(offset: number, target: Uint8Array): void;
  close(): void;
}

const MOST_HELD_BYTES = 4 * 2 ** 20;

/** A file as it arrives. A large one goes to a shelf, so that a model is not held both here and in the engine. */
export class Spool {
  #makeShelf: (() => Shelf | undefined) | undefined;
  #shelf: Shelf | undefined;
  #shelved = 0;
  #chunks: Uint8Array[] = [];
  #size = 0;

  constructor(makeShelf?: () => Shelf | undefined) {
    this.#makeShelf = makeShelf;
  }

  get size(): number {
    return this.#size;
  }

  append(chunk: Uint8Array): void {
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    if (!this.#makeShelf || this.#size - this.#shelved < (this.#shelf?.batchBytes ?? MOST_HELD_BYTES)) return;
    try {
      this.#shelf ??= this.#makeShelf();
      if (!this.#shelf) return;
      this.#shelf.add(this.#chunks);
      this.#shelved = this.#size;
      this.#chunks = [];
    } catch {
      // A load does not depend on a disk that is full or read-only.
      this.#makeShelf = undefined;
    }
  }

  /** What has arrived so far. Closing it closes the spool. */
  file(): ModelFile {
    const shelved = this.#shelved;
    const rest = fileOfChunks([...this.#chunks]);
    return {
      size: this.#size,
      read: (offset, target) => {
        const count = Math.min(Math.max(shelved - offset, 0), target.length);
        if (count > 0) (this.#shelf as Shelf).read(offset, target.subarray(0, count));
        rest.read(offset + count - shelved, target.subarray(count));
      },
      close: () => this.close(),
    };
  }

  /** May be called twice. */
  close(): void {
    this.#shelf?.close();
    this.#shelf = undefined;
  }
}
