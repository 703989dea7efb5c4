// The one worker that a thread's models share: its calls, its life and its death.
import { WeftError, wrapError } from '../error.js';
import type { MemoryUsage } from '../types.js';
import { buffersOf, errorOf, type Reply, type WorkerHandle, type Workers } from './protocol.js';
import type { Method } from './serve.js';

// A WebAssembly memory cannot shrink, so only ending the worker gives it back. A small one is kept for a moment, since
// an app that disposes of one model often loads the next.
const SMALL_HEAP_BYTES = 16 * 2 ** 20;
const LINGER_MS = 1000;

export interface CallOptions {
  target?: number;
  abortable?: boolean;
  onEvent?(event: unknown): void;
}

interface Pending extends CallOptions {
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

let current: Connection | undefined;

export class Connection {
  readonly #worker: WorkerHandle;
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #users = 0;
  #linger: ReturnType<typeof setTimeout> | undefined;
  #failure: WeftError | undefined;

  private constructor(workers: Workers) {
    this.#worker = workers.start(
      (reply) => this.#receive(reply),
      (reason) => this.#end(reason),
    );
    this.#worker.keepAlive?.(false);
  }

  /** The worker, started if need be. It lives until each `acquire` has had its `release`. */
  static acquire(workers: Workers): Connection {
    try {
      current ??= new Connection(workers);
    } catch (error) {
      throw wrapError('engine-failed', "cannot start the engine's worker", error);
    }
    clearTimeout(current.#linger);
    current.#users++;
    return current;
  }

  async release(): Promise<void> {
    if (--this.#users > 0) return;
    const usage = await this.memory(false);
    if (this.#users > 0 || !usage) return;
    const end = (): unknown => this.#end('it held no model');
    clearTimeout(this.#linger);
    if (usage.heapBytes > SMALL_HEAP_BYTES) {
      await end();
    } else {
      this.#linger = setTimeout(end, LINGER_MS);
      this.#linger.unref?.();
    }
  }

  /** Undefined if the worker is gone. */
  memory(resetPeak: boolean): Promise<MemoryUsage | undefined> {
    return this.call<MemoryUsage>('memory', [resetPeak]).result.catch(() => undefined);
  }

  /** The buffers in `args` are transferred. */
  call<T>(method: Method, args: unknown[], options: CallOptions = {}): { id: number; result: Promise<T> } {
    const id = ++this.#lastId;
    const result = new Promise<T>((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      try {
        this.#worker.post({ id, method, args, target: options.target, abortable: options.abortable }, buffersOf(args));
      } catch (error) {
        throw wrapError('invalid-input', "cannot send the arguments to the engine's worker", error);
      }
      this.#pending.set(id, { ...options, resolve, reject });
      this.#worker.keepAlive?.(true);
    });
    return { id, result };
  }

  abort(id: number): void {
    if (this.#pending.has(id)) this.#worker.post({ abort: id }, []);
  }

  #receive(reply: Reply): void {
    const pending = this.#pending.get(reply.id);
    if (!pending) return;
    if ('event' in reply) {
      pending.onEvent?.(reply.event);
      return;
    }
    this.#pending.delete(reply.id);
    if (this.#pending.size === 0) this.#worker.keepAlive?.(false);
    if ('failure' in reply) pending.reject(errorOf(reply.failure));
    else pending.resolve(reply.result);
  }

  #end(reason: string): unknown {
    if (this.#failure) return undefined;
    this.#failure = new WeftError('engine-failed', `the engine's worker stopped: ${reason}`);
    if (current === this) current = undefined;
    for (const { reject } of this.#pending.values()) reject(this.#failure);
    this.#pending.clear();
    return this.#worker.terminate();
  }
}

export async function memoryInWorker(resetPeak: boolean): Promise<MemoryUsage | undefined> {
  return current?.memory(resetPeak);
}
