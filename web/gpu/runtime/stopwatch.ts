// Times compute passes with timestamp queries.
import { type CheckedDevice, USAGE } from './device.js';
import type { Read } from './reader.js';

const TIMESTAMP_BYTES = 8;

/** From the start of the first pass to the end of the last, or by the host's clock on a device without timestamps. */
export class Stopwatch {
  readonly #gpu: CheckedDevice;
  readonly #queries: { set: GPUQuerySet; results: GPUBuffer } | undefined;
  #startedAt: number | undefined;
  #ms: number | undefined;

  constructor(gpu: CheckedDevice) {
    this.#gpu = gpu;
    if (!gpu.device.features.has('timestamp-query')) return;
    this.#queries = {
      set: gpu.device.createQuerySet({ type: 'timestamp', count: 2 }),
      results: gpu.createBuffer(2 * TIMESTAMP_BYTES, USAGE.queryResolve | USAGE.copySource),
    };
  }

  nextPass(): GPUComputePassDescriptor {
    const beginningOfPassWriteIndex = this.#startedAt === undefined ? 0 : undefined;
    this.#startedAt ??= performance.now();
    const querySet = this.#queries?.set;
    return { timestampWrites: querySet && { querySet, beginningOfPassWriteIndex, endOfPassWriteIndex: 1 } };
  }

  /** What must be read before `stop`. */
  reads(): Read[] {
    if (!this.#queries || this.#startedAt === undefined) return [];
    const { set, results } = this.#queries;
    this.#gpu.submit((encoder) => encoder.resolveQuerySet(set, 0, 2, results, 0));
    const deliver = (bytes: Uint8Array): void => {
      const [start, end] = new BigInt64Array(bytes.slice().buffer);
      this.#ms = Math.max(Number(end - start), 0) / 1e6;
    };
    return [{ buffer: results, offset: 0, length: results.size, deliver }];
  }

  stop(): number {
    const ms = this.#ms ?? (this.#startedAt === undefined ? 0 : performance.now() - this.#startedAt);
    this.#startedAt = this.#ms = undefined;
    return ms;
  }

  close(): void {
    this.#queries?.set.destroy();
    if (this.#queries) this.#gpu.destroyBuffer(this.#queries.results);
  }
}
