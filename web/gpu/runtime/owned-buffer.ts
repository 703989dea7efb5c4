import { CheckedDevice, TENSOR_USAGE, wholeWords } from './device.js';
import { Reader } from './reader.js';

const owners = new WeakMap<GPUBuffer, OwnedBuffer>();
// The host frees a buffer that is forgotten.
const forgotten = new FinalizationRegistry<{ usage: { bytes: number }; size: number }>(({ usage, size }) => {
  usage.bytes -= size;
});

/** The buffer of a tensor that a caller keeps. It outlives the model that gave it. */
export class OwnedBuffer {
  readonly buffer: GPUBuffer;
  readonly #gpu: CheckedDevice;
  readonly #bytes: number;
  isDestroyed = false;

  constructor(gpu: CheckedDevice, bytes: number) {
    this.#gpu = gpu;
    this.#bytes = bytes;
    this.buffer = gpu.createBuffer(wholeWords(bytes), TENSOR_USAGE);
    owners.set(this.buffer, this);
    forgotten.register(this.buffer, { usage: gpu.services.usage, size: this.buffer.size }, this);
  }

  static of(buffer: GPUBuffer): OwnedBuffer | undefined {
    return owners.get(buffer);
  }

  get device(): GPUDevice {
    return this.#gpu.device;
  }

  async read(): Promise<ArrayBuffer> {
    const { device, services } = this.#gpu;
    if (this.isDestroyed) throw services.fail('disposed', 'the tensor was disposed');
    // Its errors are its own, whatever the model is doing.
    const gpu = new CheckedDevice(device, services);
    const reader = new Reader(gpu);
    const result = new Uint8Array(this.#bytes);
    const deliver = (bytes: Uint8Array, start: number): void =>
      result.set(bytes.subarray(0, result.length - start), start);
    await reader.read([{ buffer: this.buffer, offset: 0, length: this.buffer.size, deliver }]);
    reader.close();
    await gpu.check();
    return result.buffer;
  }

  destroy(): void {
    if (forgotten.unregister(this)) this.#gpu.destroyBuffer(this.buffer);
    this.isDestroyed = true;
  }
}
