// Joins one model's GPU in the engine to its buffers and pipelines on the device.
import { DTYPES_BY_CODE, type DTypeInfo } from '../base/dtypes.js';
import { WeftError } from '../base/error.js';
import { checkLayout, type GpuTensor, type GpuTensorLike, type Tensor, type Value } from '../base/tensor.js';
import { DISPOSE } from '../engine/disposal.js';
import type { Engine } from '../engine/engine.js';
import { gpuUsage } from '../engine/engines.js';
import { type Handle, MAILBOX } from '../engine/native.js';
import { announce, mailboxShape, popValue } from '../engine/values.js';
import type { OpenedGpu } from './open.js';
import type { Context, OwnedBuffer } from './runtime/index.js';

interface Task {
  signal?: AbortSignal;
  /** Measures how long the device works before each wait. */
  isTimed?: boolean;
  /** Lets go of what the task holds in the engine, if it does not end. */
  drop?(): void;
}

function gpuTensor({ name, array }: DTypeInfo, shape: number[], owned: OwnedBuffer): GpuTensor {
  const elements = array as unknown as typeof Uint8Array;
  return {
    dtype: name,
    shape,
    buffer: owned.buffer,
    read: async () => ({ dtype: name, shape: [...shape], data: new elements(await owned.read()) }) as Tensor,
    dispose: () => owned.destroy(),
    [DISPOSE]: () => owned.destroy(),
  };
}

export class GpuLink {
  readonly handle: Handle;
  readonly device: GPUDevice;
  readonly #engine: Engine;
  readonly #context: Context;
  #users = 1;
  /** Made by the task under way, which the caller never gets if the task fails. */
  #given: OwnedBuffer[] = [];

  constructor(engine: Engine, { device, isSoftware, runtime }: OpenedGpu) {
    const context = new runtime.Context(device, {
      heap: (address, length) => engine.bytes(address, length),
      fail: (code, message) => new WeftError(code, message),
      usage: gpuUsage,
    });
    this.device = device;
    this.#engine = engine;
    this.#context = context;
    this.handle = context.guard(() => engine.call((native) => native.makeGpu(context, context.mostBytes, isSoftware)));
  }

  retain(): this {
    this.#users++;
    return this;
  }

  /** The buffers go once the engine has dropped the model too. */
  release(): void {
    if (--this.#users > 0) return;
    this.#engine.release(this.handle);
    if (this.#engine.failure) this.#context.close();
  }

  /** Calls `slice` until it has a result, and waits for the device in between. Tasks must take turns. */
  async drive<T>(slice: () => T | undefined, { signal, isTimed = false, drop }: Task = {}): Promise<T> {
    const context = this.#context;
    context.isTimed = isTimed;
    this.#given = [];
    try {
      for (;;) {
        signal?.throwIfAborted();
        context.checkAlive();
        const result = context.guard(slice);
        if (result !== undefined && this.#given.length === 0) return result;
        const busyMs = await context.finish();
        if (result !== undefined) return result;
        this.#engine.call((native) => native.resumeGpu(this.handle, busyMs));
      }
    } catch (error) {
      for (const buffer of this.#given) buffer.destroy();
      drop?.();
      context.abandonReads();
      if (!this.#engine.failure) context.guard(() => this.#engine.call((native) => native.recoverGpu(this.handle)));
      throw error;
    }
  }

  /** Calls `begin`, and then waits once. */
  #once(begin: () => void, task?: Task): Promise<true> {
    let hasBegun = false;
    return this.drive(() => {
      if (hasBegun) return true;
      hasBegun = true;
      begin();
      return undefined;
    }, task);
  }

  /** Makes a session, and waits to see that the device had room for its weights. */
  async upload(build: () => Handle): Promise<Handle> {
    let session = 0;
    const begin = (): void => {
      session = build();
    };
    await this.#once(begin, { drop: () => this.#engine.release(session) });
    return session;
  }

  async withWeights<T>(use: () => Promise<T>): Promise<T> {
    await this.#once(() => this.#engine.call((native) => native.fetchWeights(this.handle)));
    try {
      return await use();
    } finally {
      this.#engine.call((native) => native.forgetFetched(this.handle));
    }
  }

  /** Puts a copy of the tensor on the engine's stack. */
  push(tensor: GpuTensorLike, what: string): void {
    const engine = this.#engine;
    const { type, bytes } = checkLayout(tensor, what);
    this.#context.checkCopyable(tensor.buffer, bytes, what);
    announce(engine, type, tensor.shape, what);
    this.#context.guard(() =>
      this.#context.copyIn(tensor.buffer, engine.check(engine.native.pushGpuTensor(this.handle)), bytes),
    );
  }

  /** As popValue. A tensor that stayed on the GPU comes in a buffer of its own. */
  pop(): Value {
    return popValue(this.#engine, undefined, () => {
      const { mailbox } = this.#engine;
      const type = DTYPES_BY_CODE.get(mailbox[MAILBOX.dtype]) as DTypeInfo;
      const owned = this.#context.copyOut(this.#engine.native.poppedBuffer(), mailbox[MAILBOX.bytes]);
      this.#given.push(owned);
      return gpuTensor(type, mailboxShape(mailbox), owned) as unknown as Value;
    });
  }
}
