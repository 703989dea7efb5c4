import { type ArrayClass, DTYPES_BY_CODE, type NumericArray } from '../base/dtypes.js';
import { WeftError, wrapError } from '../base/error.js';
import type { EngineBinary } from '../base/types.js';
import { type Handle, MAILBOX, MAX_RANK, type Native } from './native.js';
import { textCodec } from './text.js';

/** For a heap so full that the engine cannot word the error itself. */
function heapIsFull(memory: WebAssembly.Memory): WeftError {
  const bytes = memory.buffer.byteLength;
  return new WeftError('out-of-memory', `out of memory: the engine's heap cannot grow enough from ${bytes} bytes`);
}

/** One instance of the WebAssembly engine, on this thread. */
export class Engine {
  readonly binary: EngineBinary;
  readonly native: Native;
  /** What the heap can grow to. */
  readonly mostHeapBytes: number;
  /** Set once the engine has trapped. Its memory can no longer be trusted, so the next load starts another. */
  failure: WeftError | undefined;
  /** Set once the host has refused a thread. The pool then stays as it is. */
  threadRefused = false;
  /** How many handles of `weftnn/ops` keep a value in the heap. */
  handleCount = 0;
  /** By output, the copies made during the run that is advancing. Each run brings its own list. */
  earlyCopies: NumericArray[] | undefined;
  readonly #memory: WebAssembly.Memory;
  readonly #mailboxAddress: number;
  #heap: Uint8Array;
  #mailbox: Float64Array;

  /** @internal */
  constructor(binary: EngineBinary, native: Native, memory: WebAssembly.Memory, mostHeapBytes: number) {
    this.binary = binary;
    this.mostHeapBytes = mostHeapBytes;
    this.native = native;
    this.#memory = memory;
    this.#mailboxAddress = native.mailboxAddress();
    this.#heap = new Uint8Array(0);
    this.#mailbox = new Float64Array(0);
    native.setTextCodec(textCodec((end) => this.heap(end)));
    native.setEarlyCopier((...output) => this.#copyEarly(...output));
  }

  get heapBytes(): number {
    return this.#memory.buffer.byteLength;
  }

  /** Another thread stops the run in progress by setting this to 1. Undefined unless the memory is shared. */
  get abortFlag(): Int32Array | undefined {
    if (!this.binary.endsWith('threads')) return undefined;
    return new Int32Array(this.#memory.buffer, this.native.abortFlagAddress(), 1);
  }

  // Growing detaches the views of a plain memory, and leaves those of a shared one too short.
  get mailbox(): Float64Array {
    if (this.#mailbox.length === 0) {
      this.#mailbox = new Float64Array(this.#memory.buffer, this.#mailboxAddress, MAILBOX.dims + MAX_RANK);
    }
    return this.#mailbox;
  }

  /** A view of the heap that reaches `end`, valid until the next call into the engine. */
  heap(end: number): Uint8Array {
    if (this.#heap.length < end || this.#heap.length === 0) this.#heap = new Uint8Array(this.#memory.buffer);
    return this.#heap;
  }

  bytes(address: number, length: number): Uint8Array {
    return this.heap(address + length).subarray(address, address + length);
  }

  /** A view of `bytes` bytes as elements, valid until the next call into the engine. */
  elements(array: ArrayClass, address: number, bytes: number): NumericArray {
    return new array(this.heap(address + bytes).buffer as ArrayBuffer, address, bytes / array.BYTES_PER_ELEMENT);
  }

  /** A copy of `bytes` bytes as elements. */
  copy(array: ArrayClass, address: number, bytes: number): NumericArray {
    const elements = this.elements(array, address, bytes);
    try {
      // Made as a copy, an array is not cleared first.
      return new array(elements as never);
    } catch (cause) {
      throw new WeftError('out-of-memory', `cannot allocate ${bytes} bytes for a result`, { cause });
    }
  }

  #copyEarly(index: number, dtype: number, address: number, bytes: number): void {
    const array = DTYPES_BY_CODE.get(dtype)?.array;
    try {
      if (array && this.earlyCopies) this.earlyCopies[index] = this.copy(array, address, bytes);
    } catch {
      // The end of the run tries again, and may throw.
    }
  }

  /** Returns the result of a native call, or throws its error. */
  check<T>(result: T): T {
    if (this.mailbox[MAILBOX.failed] === 0) return result;
    const { code, message, node } = this.native.lastFailure();
    this.mailbox[MAILBOX.failed] = 0;
    const error = message ? new WeftError(code, message, { node }) : heapIsFull(this.#memory);
    if (error.code !== 'out-of-memory' || this.handleCount === 0) throw error;
    // The garbage collector frees handles only between tasks, so a loop that never awaits piles them up.
    const remedy = 'in a loop, make handles inside scope(), or dispose() them';
    throw new WeftError(error.code, `${error.message}; ${this.handleCount} handles are alive: ${remedy}`, { node });
  }

  /** Runs native calls that belong together, and leaves the value stack empty whatever happens. */
  enter<T>(body: (native: Native) => T): T {
    if (this.failure) throw this.failure;
    try {
      return body(this.native);
    } catch (error) {
      if ((error as Error | undefined)?.name !== 'RuntimeError') throw error;
      this.failure = wrapError('engine-failed', 'the engine crashed, and its models must be loaded again', error);
      throw this.failure;
    } finally {
      if (!this.failure) this.native.clearValues();
    }
  }

  /** One checked native call. */
  call<T>(body: (native: Native) => T): T {
    return this.enter((native) => this.check(body(native)));
  }

  /** A call about a new object, which is released if the call fails. */
  describeNew<T>(handle: Handle, describe: (native: Native) => T): T {
    try {
      return this.call(describe);
    } catch (error) {
      this.release(handle);
      throw error;
    }
  }

  /** Does nothing for a handle that is already gone. */
  release(handle: Handle): void {
    if (!this.failure) this.native.release(handle);
  }
}
