// What all users of a GPUDevice need: its buffers counted, and its errors as ours.
import type { WeftErrorCode } from '../../base/error.js';

// GPUBufferUsage and its kin are not global in Node.
export const USAGE = {
  mapRead: 1,
  copySource: 4,
  copyTarget: 8,
  uniform: 64,
  storage: 128,
  queryResolve: 512,
} as const;
export const TENSOR_USAGE = USAGE.storage | USAGE.copySource | USAGE.copyTarget;
const MAP_READ = 1;

/** What the rest of the package lends to gpu.js. */
export interface Services {
  /** A view of the engine's heap. */
  heap(address: number, length: number): Uint8Array;
  fail(code: WeftErrorCode, message: string): Error;
  usage: { bytes: number };
}

// A mapping fails as soon as the device is lost, and the news of the loss may take this much longer.
const LOSS_DELAY_MS = 200;
const FILTERS = ['out-of-memory', 'validation', 'internal'] as const;

export const wholeWords = (bytes: number): number => Math.ceil(bytes / 4) * 4;

interface Loss {
  message?: string;
  known: Promise<unknown>;
}

const losses = new WeakMap<GPUDevice, Loss>();

// One listener for each device, since each would keep its model for as long as the device lives.
function lossOf(device: GPUDevice): Loss {
  let loss = losses.get(device);
  if (!loss) {
    const fresh: Loss = { known: device.lost.then(({ message, reason }) => (fresh.message = message || reason)) };
    losses.set(device, fresh);
    loss = fresh;
  }
  return loss;
}

/** WebGPU reports errors late, and goes on as if nothing had happened. No result may be used before `check`. */
export class CheckedDevice {
  readonly device: GPUDevice;
  readonly services: Services;
  readonly #loss: Loss;
  #scopes: Promise<GPUError | null>[][] = [];
  #failure: Error | undefined;

  constructor(device: GPUDevice, services: Services) {
    this.device = device;
    this.services = services;
    this.#loss = lossOf(device);
  }

  createBuffer(size: number, usage: number): GPUBuffer {
    const buffer = this.device.createBuffer({ size, usage });
    this.services.usage.bytes += size;
    return buffer;
  }

  destroyBuffer(buffer: GPUBuffer): void {
    this.services.usage.bytes -= buffer.size;
    buffer.destroy();
  }

  submit(encode: (encoder: GPUCommandEncoder) => void): void {
    const encoder = this.device.createCommandEncoder();
    encode(encoder);
    this.device.queue.submit([encoder.finish()]);
  }

  /** Catches the device's errors in `work` for the next `check`. */
  guard<T>(work: () => T): T {
    for (const filter of FILTERS) this.device.pushErrorScope(filter);
    try {
      return work();
    } finally {
      this.#scopes.push(FILTERS.map(() => this.device.popErrorScope().catch(() => null)).reverse());
    }
  }

  /** The same for an exception, which must not unwind through the engine. */
  attempt(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.report(error as Error);
    }
  }

  report(error: Error, action = 'the GPU failed'): void {
    this.#failure ??= this.services.fail(
      error.name === 'RangeError' ? 'out-of-memory' : 'engine-failed',
      `${action}: ${error.message}`,
    );
  }

  /** Waits for all submitted work, and passes on the first bytes of a buffer unless that fails. */
  async map(buffer: GPUBuffer, length: number, use: (bytes: ArrayBuffer) => void): Promise<void> {
    try {
      await this.guard(() => buffer.mapAsync(MAP_READ, 0, length));
      this.attempt(() => use(buffer.getMappedRange(0, length)));
      buffer.unmap();
    } catch (error) {
      this.report(error as Error);
      await Promise.race([this.#loss.known, new Promise((resolve) => setTimeout(resolve, LOSS_DELAY_MS))]);
    }
  }

  checkAlive(): void {
    const { message } = this.#loss;
    if (message === undefined) return;
    throw this.services.fail('device-lost', `the GPU was lost, and its models must be loaded again: ${message}`);
  }

  /** Throws for whatever has gone wrong since the last call. The cause comes before its consequences. */
  async check(): Promise<void> {
    const pending = this.#scopes;
    this.#scopes = [];
    const scopes = await Promise.all(pending.map((errors) => Promise.all(errors)));
    const failure = this.#failure;
    this.#failure = undefined;
    this.checkAlive();
    const shortage = scopes.find(([outOfMemory]) => outOfMemory)?.[0];
    if (shortage) throw this.services.fail('out-of-memory', `the GPU is out of memory: ${shortage.message}`);
    const error = scopes.flat().find(Boolean);
    if (error) throw this.services.fail('engine-failed', `the GPU refused a command: ${error.message}`);
    if (failure) throw failure;
  }
}
