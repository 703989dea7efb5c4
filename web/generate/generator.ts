import { link } from '../base/link.js';
import { checkRecord } from '../base/options.js';
import type { Device } from '../base/types.js';
import { ASYNC_DISPOSE, disposeWhenCollected } from '../engine/disposal.js';
import type { Completion, GenerateOptions, GeneratorBackend, Piece, Prompt } from './types.js';

/** A language model with its tokenizer and its KV cache. Get one from `loadGenerator`. Calls that overlap queue. */
export class Generator {
  /** The most tokens in a prompt and its answer together. */
  readonly contextLength: number;
  readonly device: Device;
  readonly #backend: GeneratorBackend;

  /** @internal */
  constructor(backend: GeneratorBackend) {
    this.contextLength = backend.contextLength;
    this.device = backend.device;
    this.#backend = backend;
    disposeWhenCollected(this, backend);
  }

  /** Yields each token as it is chosen, and returns what `complete` would. Leaving the loop stops the work. */
  async *generate(prompt: Prompt, options: GenerateOptions = {}): AsyncGenerator<Piece, Completion> {
    const pieces: Piece[] = [];
    let hasEnded = false;
    let wake = (): void => {};
    const { stop, abort, onEvent, unlink } = link(checkRecord(options, 'options').signal, (piece: Piece) => {
      pieces.push(piece);
      wake();
    });
    // The work does not wait for the loop, so a loop that is dropped, or that makes another call, holds nobody up.
    const completion = this.#complete(prompt, { ...options, signal: stop }, onEvent);
    const end = (): void => {
      hasEnded = true;
      wake();
    };
    const ending = completion.then(end, end);
    try {
      while (pieces.length > 0 || !hasEnded) {
        stop.throwIfAborted();
        if (pieces.length > 0) yield pieces.shift() as Piece;
        else await new Promise<void>((resolve) => (wake = resolve));
      }
      return await completion;
    } finally {
      abort();
      unlink();
      await ending;
    }
  }

  complete(prompt: Prompt, options: GenerateOptions = {}): Promise<Completion> {
    return this.#complete(prompt, options);
  }

  #complete(prompt: Prompt, options: GenerateOptions, onPiece?: (piece: Piece) => void): Promise<Completion> {
    return this.#whileHeld(this.#backend.complete(prompt, options, onPiece));
  }

  /** The natural logarithm of the probability of each token after the first. */
  async score(tokens: ArrayLike<number>, options: { signal?: AbortSignal } = {}): Promise<number[]> {
    return this.#whileHeld(this.#backend.score(tokens, checkRecord(options, 'options').signal));
  }

  /** Special tokens in the text count as such, and none is added. */
  encode(text: string): Promise<number[]> {
    return this.#backend.encode(text);
  }

  decode(tokens: ArrayLike<number>): Promise<string> {
    return this.#backend.decode(tokens);
  }

  /** A generator that is collected is disposed of, which would stop the work. */
  #whileHeld<T>(work: Promise<T>): Promise<T> {
    return work.finally(() => this);
  }

  /** Stops the calls under way, and frees the model. */
  dispose(): Promise<void> {
    return this.#backend.dispose();
  }

  [ASYNC_DISPOSE](): Promise<void> {
    return this.dispose();
  }
}
