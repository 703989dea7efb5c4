// A generator whose engine, tokenizer and grammars are in a worker.
import { link } from '../base/link.js';
import { checkName } from '../base/options.js';
import { abortable } from '../base/queue.js';
import type { Device, ModelSource } from '../base/types.js';
import type { Host } from '../engine/host.js';
import { Connection } from '../worker/connection.js';
import type { Workers } from '../worker/protocol.js';
import { loadRemotely } from '../worker/remote-load.js';
import { RemoteObject } from '../worker/remote-object.js';
import { copyPrompt, copySettings, copyTokens } from './request.js';
import type { GeneratorMethod } from './serve.js';
import type {
  Completion,
  GenerateOptions,
  GeneratorBackend,
  GeneratorDescription,
  GeneratorOptions,
  Piece,
  Prompt,
} from './types.js';

class RemoteGenerator extends RemoteObject<GeneratorMethod> implements GeneratorBackend {
  readonly contextLength: number;
  readonly device: Device;

  constructor(connection: Connection, id: number, { contextLength, device }: GeneratorDescription) {
    super(connection, id, 'generator');
    this.contextLength = contextLength;
    this.device = device;
  }

  async #abortableCall<T>(
    method: GeneratorMethod,
    args: unknown[],
    signal?: AbortSignal,
    onPiece?: (piece: Piece) => void,
  ): Promise<T> {
    const { stop, onEvent, unlink } = link(signal, onPiece);
    try {
      const { id, result } = this.call<T>(method, args, { abortable: true, onEvent });
      stop.addEventListener('abort', () => this.connection.abort(id));
      return await abortable(result, stop);
    } finally {
      unlink();
    }
  }

  async complete(prompt: Prompt, options: GenerateOptions, onPiece?: (piece: Piece) => void): Promise<Completion> {
    const args = [copyPrompt(prompt), copySettings(options), onPiece !== undefined];
    return this.#abortableCall('complete', args, options.signal, onPiece);
  }

  async score(tokens: ArrayLike<number>, signal?: AbortSignal): Promise<number[]> {
    return this.#abortableCall('score', [copyTokens(tokens)], signal);
  }

  async encode(text: string): Promise<number[]> {
    return this.call<number[]>('encode', [checkName(text, 'the text')]).result;
  }

  async decode(tokens: ArrayLike<number>): Promise<string> {
    return this.call<string>('decode', [copyTokens(tokens)]).result;
  }
}

export function loadRemoteGenerator(
  host: Host,
  workers: Workers,
  source: ModelSource,
  options: GeneratorOptions,
): Promise<GeneratorBackend> {
  const connect = (): Connection => Connection.acquire(workers);
  const wrap = (connection: Connection, id: number, description: GeneratorDescription): RemoteGenerator =>
    new RemoteGenerator(connection, id, description);
  return loadRemotely(host, { method: 'loadGenerator', connect, wrap }, source, options);
}
