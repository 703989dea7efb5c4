// One model's buffers and pipelines. The engine calls the methods of gpu::Host (src/gpu/host.h) on it.
import { CheckedDevice, type Services, TENSOR_USAGE, USAGE, wholeWords } from './device.js';
import { OwnedBuffer } from './owned-buffer.js';
import { PARAMETER_BYTES, type Pipeline, pipelineOf, type Shader } from './pipelines.js';
import { type Read, Reader } from './reader.js';
import { Stopwatch } from './stopwatch.js';

const PARAMETER_BUFFER = 0;
/** Before its buffers, a dispatch has its pipeline, two counts of workgroups, and the offset of its parameters. */
const HEADER = { pipeline: 0, x: 1, y: 2, parameters: 3, length: 4 } as const;
// Shaders count elements in 32 bits.
const MOST_BUFFER_BYTES = 2 ** 31 - 256;
// Each write is copied first, because not every host can read a shared heap.
const MOST_WRITE_BYTES = 2 ** 23;

interface Buffer {
  buffer: GPUBuffer;
  /** The keys of the bind groups that hold it. */
  groups: Set<string>;
}

interface Compiled {
  shader: Shader;
  pipeline?: Pipeline;
}

interface Deferred {
  after: Promise<unknown>[];
  act(): void;
}

export class Context {
  readonly mostBytes: number;
  isTimed = false;
  readonly #gpu: CheckedDevice;
  readonly #reader: Reader;
  readonly #buffers = new Map<number, Buffer>();
  readonly #shaders: Compiled[] = [];
  readonly #groups = new Map<string, { group: GPUBindGroup; buffers: number[] }>();
  /** While a pipeline is being compiled, what needs it waits here, with all that comes after. */
  readonly #backlog: Deferred[] = [];
  #reads: Read[] = [];
  #stopwatch: Stopwatch | undefined;

  constructor(device: GPUDevice, services: Services) {
    const { maxBufferSize, maxStorageBufferBindingSize } = device.limits;
    this.mostBytes = Math.floor(Math.min(maxBufferSize, maxStorageBufferBindingSize, MOST_BUFFER_BYTES) / 256) * 256;
    this.#gpu = new CheckedDevice(device, services);
    this.#reader = new Reader(this.#gpu);
  }

  #inTurn(act: () => void, after: Promise<unknown>[] = []): void {
    if (this.#backlog.length > 0 || after.length > 0) this.#backlog.push({ after, act });
    else this.#gpu.attempt(act);
  }

  #buffer(id: number): GPUBuffer {
    return (this.#buffers.get(id) as Buffer).buffer;
  }

  createBuffer(id: number, bytes: number, isUniform: number): void {
    const usage = isUniform ? USAGE.uniform | USAGE.copyTarget : TENSOR_USAGE;
    this.#gpu.attempt(() => this.#buffers.set(id, { buffer: this.#gpu.createBuffer(bytes, usage), groups: new Set() }));
  }

  destroyBuffer(id: number): void {
    this.#inTurn(() => {
      const entry = this.#buffers.get(id);
      if (!entry) return;
      for (const key of entry.groups) {
        for (const other of this.#groups.get(key)?.buffers ?? []) this.#buffers.get(other)?.groups.delete(key);
        this.#groups.delete(key);
      }
      this.#buffers.delete(id);
      this.#gpu.destroyBuffer(entry.buffer);
    });
  }

  write(id: number, offset: number, address: number, length: number): void {
    const { device, services } = this.#gpu;
    this.#gpu.attempt(() => {
      for (let start = 0; start < length; start += MOST_WRITE_BYTES) {
        const piece = services.heap(address + start, Math.min(length - start, MOST_WRITE_BYTES)).slice();
        this.#inTurn(() => device.queue.writeBuffer(this.#buffer(id), offset + start, piece));
      }
    });
  }

  read(id: number, offset: number, address: number, length: number): void {
    const { heap } = this.#gpu.services;
    const deliver = (bytes: Uint8Array, start: number): void => heap(address + start, bytes.length).set(bytes);
    this.#gpu.attempt(() => this.#reads.push({ buffer: this.#buffer(id), offset, length, deliver }));
  }

  compile(shader: Shader): void {
    this.#shaders[shader.id] = { shader };
    this.#gpu.attempt(() => this.#pipeline(this.#shaders[shader.id]));
  }

  #pipeline(entry: Compiled): Pipeline {
    if (!entry.pipeline?.compiled) entry.pipeline = pipelineOf(this.#gpu.device, entry.shader);
    return entry.pipeline;
  }

  /** Calls `visit` with where each dispatch starts and ends. */
  #forEachDispatch(list: Uint32Array, visit: (entry: Compiled, start: number, end: number) => void): void {
    for (let start = 0; start < list.length; ) {
      const entry = this.#shaders[list[start + HEADER.pipeline]];
      const end = start + HEADER.length + entry.shader.inputs + entry.shader.outputs;
      visit(entry, start, end);
      start = end;
    }
  }

  #bindGroup({ shader, pipeline }: Compiled, list: Uint32Array, start: number, end: number): GPUBindGroup {
    let key = `${shader.id}`;
    for (let at = start + HEADER.length; at < end; at++) key += ` ${list[at]}`;
    const known = this.#groups.get(key);
    if (known) return known.group;
    const buffers = [...list.subarray(start + HEADER.length, end)];
    const resources = [
      { buffer: this.#buffer(PARAMETER_BUFFER), size: PARAMETER_BYTES },
      ...buffers.map((id) => ({ buffer: this.#buffer(id) })),
    ];
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    const group = this.#gpu.device.createBindGroup({ layout: (pipeline as Pipeline).layout, entries });
    this.#groups.set(key, { group, buffers });
    for (const id of buffers) this.#buffers.get(id)?.groups.add(key);
    return group;
  }

  #encode(encoder: GPUCommandEncoder, list: Uint32Array): void {
    if (this.isTimed) this.#stopwatch ??= new Stopwatch(this.#gpu);
    const pass = encoder.beginComputePass(this.isTimed ? this.#stopwatch?.nextPass() : undefined);
    let current: Compiled | undefined;
    this.#forEachDispatch(list, (entry, start, end) => {
      if (entry !== current) pass.setPipeline(entry.pipeline?.compiled as GPUComputePipeline);
      current = entry;
      pass.setBindGroup(0, this.#bindGroup(entry, list, start, end), list, start + HEADER.parameters, 1);
      pass.dispatchWorkgroups(list[start + HEADER.x], list[start + HEADER.y]);
    });
    pass.end();
  }

  submit(address: number, length: number): void {
    this.#gpu.attempt(() => {
      const list = new Uint32Array(this.#gpu.services.heap(address, length).slice().buffer);
      const compiling: Promise<unknown>[] = [];
      this.#forEachDispatch(list, (entry) => {
        const { compiled, ready } = this.#pipeline(entry);
        if (!compiled) compiling.push(ready);
      });
      this.#inTurn(() => this.#gpu.submit((encoder) => this.#encode(encoder, list)), compiling);
    });
  }

  close(): void {
    this.#backlog.length = 0;
    for (const { buffer } of this.#buffers.values()) this.#gpu.destroyBuffer(buffer);
    this.#buffers.clear();
    this.#groups.clear();
    this.#reader.close();
    this.#stopwatch?.close();
    this.#stopwatch = undefined;
  }

  /** Every call into the engine that may reach the device goes through this. */
  guard<T>(work: () => T): T {
    return this.#gpu.guard(work);
  }

  checkAlive(): void {
    this.#gpu.checkAlive();
  }

  /** Waits until the device has done all that it was given, and fills the reads. Returns the time that it worked. */
  async finish(): Promise<number> {
    const gpu = this.#gpu;
    while (this.#backlog.length > 0) {
      const { after, act } = this.#backlog[0];
      try {
        await Promise.all(after);
        gpu.guard(() => gpu.attempt(act));
      } catch (error) {
        gpu.report(error as Error, 'the GPU rejected a shader');
      }
      this.#backlog.shift();
    }
    const stopwatch = this.#stopwatch;
    await this.#reader.read([...this.#reads.splice(0), ...(stopwatch ? gpu.guard(() => stopwatch.reads()) : [])]);
    const busyMs = stopwatch?.stop() ?? 0;
    try {
      await gpu.check();
    } catch (error) {
      // These may be what the device could not make.
      this.#reader.close();
      this.#groups.clear();
      throw error;
    }
    return busyMs;
  }

  /** After a failure, when their targets are about to be freed. */
  abandonReads(): void {
    this.#reads = [];
  }

  /** `what` names the buffer's tensor in the error. */
  checkCopyable(buffer: GPUBuffer, bytes: number, what: string): void {
    const { device, services } = this.#gpu;
    const refuse = (problem: string): never => {
      throw services.fail('invalid-input', `${what} has a buffer ${problem}`);
    };
    const owner = OwnedBuffer.of(buffer);
    if (owner?.isDestroyed) throw services.fail('disposed', `${what} was disposed`);
    if (owner && owner.device !== device) refuse('of another GPUDevice');
    if ((buffer.usage & USAGE.copySource) === 0) refuse('without the usage COPY_SRC');
    if (buffer.mapState !== 'unmapped') refuse('that is mapped');
    if (buffer.size < wholeWords(bytes)) refuse(`of ${buffer.size} bytes: expected ${wholeWords(bytes)} or more`);
  }

  #copy(source: GPUBuffer, target: GPUBuffer, bytes: number): void {
    this.#gpu.submit((encoder) => encoder.copyBufferToBuffer(source, 0, target, 0, wholeWords(bytes)));
  }

  copyIn(source: GPUBuffer, id: number, bytes: number): void {
    this.#inTurn(() => this.#copy(source, this.#buffer(id), bytes));
  }

  copyOut(id: number, bytes: number): OwnedBuffer {
    const owned = new OwnedBuffer(this.#gpu, bytes);
    this.#inTurn(() => this.#copy(this.#buffer(id), owned.buffer, bytes));
    return owned;
  }
}
