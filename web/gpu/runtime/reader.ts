// Brings parts of buffers back from the device.
import { type CheckedDevice, USAGE } from './device.js';

const LEAST_STAGING_BYTES = 2 ** 12;
const MOST_STAGING_BYTES = 2 ** 24;

export interface Read {
  buffer: GPUBuffer;
  offset: number;
  length: number;
  /** Gets each piece, with its place in the read. */
  deliver(bytes: Uint8Array, start: number): void;
}

interface Piece {
  read: Read;
  start: number;
  length: number;
  staged: number;
}

/** Pieces that fit the staging buffer together. There is always one round, which is the wait for the device. */
function roundsOf(reads: readonly Read[]): Piece[][] {
  const rounds: Piece[][] = [[]];
  let staged = 0;
  for (const read of reads) {
    for (let start = 0; start < read.length; ) {
      if (staged === MOST_STAGING_BYTES) {
        rounds.push([]);
        staged = 0;
      }
      const length = Math.min(read.length - start, MOST_STAGING_BYTES - staged);
      rounds[rounds.length - 1].push({ read, start, length, staged });
      start += length;
      staged += length;
    }
  }
  return rounds;
}

export class Reader {
  readonly #gpu: CheckedDevice;
  #staging: GPUBuffer | undefined;

  constructor(gpu: CheckedDevice) {
    this.#gpu = gpu;
  }

  #stagingFor(bytes: number): GPUBuffer {
    if (this.#staging && this.#staging.size < bytes) this.close();
    const size = Math.max(2 ** Math.ceil(Math.log2(bytes)), LEAST_STAGING_BYTES);
    this.#staging ??= this.#gpu.createBuffer(size, USAGE.mapRead | USAGE.copyTarget);
    return this.#staging;
  }

  /** Also waits for all that was submitted before. Failures are left for the device's `check`. */
  async read(reads: readonly Read[]): Promise<void> {
    const gpu = this.#gpu;
    for (const pieces of roundsOf(reads)) {
      const bytes = pieces.reduce((sum, { length }) => sum + length, 0) || 4;
      const staging = gpu.guard(() => {
        const buffer = this.#stagingFor(bytes);
        gpu.submit((encoder) => {
          // A mapping waits only for the work that its buffer is part of.
          if (pieces.length === 0) encoder.clearBuffer(buffer, 0, bytes);
          for (const { read, start, length, staged } of pieces) {
            encoder.copyBufferToBuffer(read.buffer, read.offset + start, buffer, staged, length);
          }
        });
        return buffer;
      });
      await gpu.map(staging, bytes, (mapped) => {
        for (const { read, start, length, staged } of pieces)
          read.deliver(new Uint8Array(mapped, staged, length), start);
      });
    }
  }

  close(): void {
    if (this.#staging) this.#gpu.destroyBuffer(this.#staging);
    this.#staging = undefined;
  }
}
