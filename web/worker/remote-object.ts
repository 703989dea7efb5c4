import { WeftError } from '../base/error.js';
import type { CallOptions, Connection } from './connection.js';
import type { Method } from './serve.js';

/** Stands for a model, a stream or a generator that a worker holds. `Methods` are those that the worker has for it. */
export class RemoteObject<Methods extends string = Method> {
  readonly connection: Connection;
  readonly #id: number;
  readonly #kind: string;
  /** What it ends with: a stream's model. Without one, it is a user of the connection. */
  readonly #owner: RemoteObject<string> | undefined;
  #disposal: Promise<void> | undefined;

  constructor(connection: Connection, id: number, kind: string, owner?: RemoteObject<string>) {
    this.connection = connection;
    this.#id = id;
    this.#kind = kind;
    this.#owner = owner;
  }

  get #ending(): Promise<void> | undefined {
    return this.#disposal ?? (this.#owner ? this.#owner.#disposal : undefined);
  }

  call<T>(method: Methods | 'dispose', args: unknown[], options?: CallOptions): { id: number; result: Promise<T> } {
    if (this.#ending) throw new WeftError('disposed', `the ${this.#kind} was disposed`);
    return this.connection.call<T>(method, args, { ...options, target: this.#id });
  }

  dispose(): Promise<void> {
    this.#disposal = this.#ending ?? this.#free();
    return this.#disposal;
  }

  async #free(): Promise<void> {
    // A worker that died holds nothing.
    await this.call('dispose', []).result.catch(() => {});
    if (!this.#owner) await this.connection.release();
  }
}
