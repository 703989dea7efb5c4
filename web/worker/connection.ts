// A worker's calls, its life and its death. A thread's models share one, and each stage of a pipeline has its own.
import { WeftError, wrapError } from '../base/error.js';
import { buffersOf } from '../base/feeds.js';
import type { MemoryUsage } from '../base/types.js';
import { errorOf, type Reply, type WorkerHandle, type Workers } from './protocol.js';

// A WebAssembly memory cannot shrink, so only ending the worker gives it back. A small one is kept for a moment, since
// an app that disposes of one model often loads the next.
const SMALL_HEAP_BYTES = 16 * 2 ** 20;
const LINGER_MS = 1000;

export interface CallOptions {
  target?: number;
  abortable?: boolean;
  /** The ports in the arguments, which are then transferred instead of buffers. */
  ports?: MessagePort[];
  onEvent?(event: unknown): void;
}

interface Pending extends CallOptions {
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** For each kind of worker, the one that is shared. */
const shared = new Map<Workers, Connection>();
const living = new Set<Connection>();

export class Connection {
  readonly #worker: WorkerHandle;
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #users = 0;
  #linger: ReturnType<typeof setTimeout> | undefined;
  #failure: WeftError | undefined;
  #termination: unknown;

  private constructor(workers: Workers) {
    try {
      this.#worker = workers.start(
        (reply) => this.#receive(reply),
        (reason) => this.end(reason),
      );
    } catch (error) {
      throw wrapError('engine-failed', "cannot start the engine's worker", error);
    }
    this.#worker.keepAlive?.(false);
    living.add(this);
  }

  /** A worker of the caller's own, with one user. */
  static start(workers: Workers): Connection {
    return new Connection(workers).retain();
  }

  /** The shared worker, started if need be, with one user more. */
  static acquire(workers: Workers): Connection {
    const connection = shared.get(workers) ?? new Connection(workers);
    shared.set(workers, connection);
    return connection.retain();
  }

  get hasEnded(): boolean {
    return this.#failure !== undefined;
  }

  /** The worker lives until each user has called `release`. */
  retain(): this {
    clearTimeout(this.#linger);
    this.#users++;
    return this;
  }

  async release(): Promise<void> {
    if (--this.#users > 0) return;
    const usage = await this.memory(false);
    if (this.#users > 0 || !usage) return;
    const end = (): unknown => this.end('it held no model');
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
  call<T>(method: string, args: unknown[], options: CallOptions = {}): { id: number; result: Promise<T> } {
    const id = ++this.#lastId;
    const result = new Promise<T>((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      try {
        const { target, abortable, ports } = options;
        this.#worker.post({ id, method, args, target, abortable }, ports ?? buffersOf(args));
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

  /** Stops the worker at once, and fails its calls. */
  end(reason: string): unknown {
    if (this.#failure) return this.#termination;
    this.#failure = new WeftError('engine-failed', `the engine's worker stopped: ${reason}`);
    for (const [workers, connection] of shared) if (connection === this) shared.delete(workers);
    living.delete(this);
    for (const { reject } of this.#pending.values()) reject(this.#failure);
    this.#pending.clear();
    this.#termination = this.#worker.terminate();
    return this.#termination;
  }
}

export function memoryInWorkers(resetPeak: boolean): Promise<(MemoryUsage | undefined)[]> {
  return Promise.all([...living].map((connection) => connection.memory(resetPeak)));
}
