// A generator whose engine is on this thread.
import { invalid, WeftError } from '../base/error.js';
import { checkChoice, checkInteger, checkName, checkSignal } from '../base/options.js';
import { Queue } from '../base/queue.js';
import type { Device, ModelSource } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import type { Host } from '../engine/host.js';
import type { Handle } from '../engine/native.js';
import type { Scores } from '../engine/records.js';
import { pushValue } from '../engine/values.js';
import type { GpuLink } from '../gpu/link.js';
import type { Graph } from '../model/graph/graph.js';
import { loadHere } from '../model/load.js';
import { Grammars } from './grammar.js';
import { type Published, readPublished } from './published.js';
import { copyPrompt, copySettings, copyTokens, type Settings, samplerSettings } from './request.js';
import type { Constraint } from './schema/constraint.js';
import { Answer } from './text/answer.js';
import type {
  Completion,
  GenerateOptions,
  GeneratorBackend,
  GeneratorOptions,
  Message,
  Piece,
  Prompt,
} from './types.js';

// How long the engine keeps the thread before it lets events through, an abort among them.
const SLICE_MS = 20;
// No token stands for more, so a longer text is refused without being tokenised.
const MOST_CHARACTERS_IN_A_TOKEN = 256;
const MOST_CONTEXT = 2 ** 28;
const MOST_HEAD_SIZE = 2 ** 16;

interface Parts {
  host: Host;
  engine: Engine;
  decoder: Handle;
  gpu?: GpuLink;
  published: Published;
  grammars: Grammars;
}

export class LocalGenerator implements GeneratorBackend {
  readonly contextLength: number;
  readonly #parts: Parts;
  readonly #queue = new Queue();
  #isDisposed = false;

  constructor(parts: Parts, contextLength: number) {
    this.#parts = parts;
    this.contextLength = contextLength;
  }

  get device(): Device {
    return this.#parts.gpu ? 'webgpu' : 'cpu';
  }

  get published(): Published {
    return this.#parts.published;
  }

  #checkWanted(signal?: AbortSignal): void {
    checkSignal(signal);
    if (this.#isDisposed) throw new WeftError('disposed', 'the generator was disposed');
  }

  /** Has the model read the tokens that it has been given. */
  async #advance(signal?: AbortSignal): Promise<void> {
    const { host, engine, decoder, gpu } = this.#parts;
    if (gpu) {
      const slice = (): true | undefined => {
        this.#checkWanted(signal);
        return engine.call((native) => native.advanceDecoder(decoder, SLICE_MS)) || undefined;
      };
      await gpu.drive(slice);
      return;
    }
    do {
      await host.nextTask();
      this.#checkWanted(signal);
    } while (!engine.call((native) => native.advanceDecoder(decoder, SLICE_MS)));
  }

  #tokensOf(prompt: string | number[] | Message[], settings: Settings): number[] {
    const { tokenizer, chat } = this.#parts.published;
    const isChat = typeof prompt[0] === 'object';
    if (!isChat && settings.tools?.length)
      throw invalid('tools reach the model through its chat template: give messages');
    if (typeof prompt[0] === 'number') return prompt as number[];
    const characters = (typeof prompt === 'string' ? prompt : JSON.stringify(prompt)).length;
    if (characters > MOST_CHARACTERS_IN_A_TOKEN * this.contextLength) {
      throw new WeftError(
        'limit',
        `the prompt has ${characters} characters, but the context holds ${this.contextLength} tokens`,
      );
    }
    if (typeof prompt === 'string') return tokenizer.encodeText(prompt);
    return isChat ? chat.encode(prompt as Message[], settings) : [];
  }

  #sample(sampler: Handle, allowed?: Uint8Array): number {
    const { engine, decoder } = this.#parts;
    return engine.call((native) => {
      if (allowed) pushValue(engine, { dtype: 'uint8', shape: [allowed.length], data: allowed }, 'the mask');
      return native.sampleToken(sampler, decoder, allowed !== undefined);
    });
  }

  async #answer(
    prompt: number[],
    settings: Settings,
    answer: Answer,
    constraint?: Constraint,
    signal?: AbortSignal,
  ): Promise<Completion> {
    const { engine, decoder, published } = this.#parts;
    const sampling = samplerSettings(settings, published.defaults);
    const cached = engine.call((native) => native.startPrompt(decoder, prompt));
    const room = Math.min(settings.maxTokens ?? this.contextLength, this.contextLength - prompt.length);
    if (room === 0 && settings.maxTokens !== 0) {
      throw new WeftError(
        'limit',
        `the prompt fills the context of ${prompt.length} tokens, and leaves no room for an answer`,
      );
    }
    await this.#advance(signal);
    const sampler = engine.call((native) => native.makeSampler(sampling));
    const sample = (allowed?: Uint8Array): number => this.#sample(sampler, allowed);
    try {
      while (answer.tokens.length < room) {
        const token = constraint ? await constraint.next(sample) : sample();
        const isEnd = published.endings.has(token) && (!settings.ignoreEos || constraint);
        if (isEnd || answer.add(token)) return answer.end('stop', prompt.length, cached);
        if (answer.tokens.length === room) break;
        engine.call((native) => native.appendToken(decoder, token, constraint ? 0 : sampler));
        await this.#advance(signal);
      }
      return answer.end('length', prompt.length, cached);
    } finally {
      engine.release(sampler);
    }
  }

  async complete(given: Prompt, options: GenerateOptions, onPiece?: (piece: Piece) => void): Promise<Completion> {
    const [prompt, settings] = [copyPrompt(given), copySettings(options)];
    const { signal } = options;
    this.#checkWanted(signal);
    const { published, grammars } = this.#parts;
    return this.#queue.add(async () => {
      this.#checkWanted(signal);
      const tokens = this.#tokensOf(prompt, settings);
      const before = typeof prompt[0] === 'object' ? undefined : tokens.at(-1);
      const answer = new Answer(published.tokenizer, settings.stop, before, onPiece);
      const constraint = settings.schema === undefined ? undefined : await grammars.constrain(settings.schema);
      try {
        return await this.#answer(tokens, settings, answer, constraint, signal);
      } finally {
        constraint?.dispose();
      }
    }, signal);
  }

  async score(tokens: ArrayLike<number>, signal?: AbortSignal): Promise<number[]> {
    return (await this.judge(tokens, signal)).scores;
  }

  async judge(given: ArrayLike<number>, signal?: AbortSignal): Promise<Scores> {
    const tokens = copyTokens(given);
    const { engine, decoder } = this.#parts;
    this.#checkWanted(signal);
    return this.#queue.add(async () => {
      this.#checkWanted(signal);
      engine.call((native) => native.startScoring(decoder, tokens));
      await this.#advance(signal);
      return engine.call((native) => native.decoderScores(decoder));
    }, signal);
  }

  async encode(text: string): Promise<number[]> {
    this.#checkWanted();
    return this.#parts.published.tokenizer.encode(checkName(text, 'the text'));
  }

  async decode(tokens: ArrayLike<number>): Promise<string> {
    this.#checkWanted();
    return this.#parts.published.tokenizer.decode(copyTokens(tokens));
  }

  /** Stops the calls under way. */
  async dispose(): Promise<void> {
    const isFirst = !this.#isDisposed;
    this.#isDisposed = true;
    const { engine, decoder, grammars, gpu } = this.#parts;
    await this.#queue.add(() => {
      grammars.dispose();
      engine.release(decoder);
      if (isFirst) gpu?.release();
    });
  }
}

const sizeOrZero = (size: number | undefined, most: number): number =>
  Number.isInteger(size) ? Math.min(Math.max(size as number, 0), most) : 0;

function chooseContext(wanted: number | undefined, own: number | undefined): number {
  const limit = Number.isInteger(own) && (own as number) > 0 ? (own as number) : undefined;
  if (wanted === undefined && limit === undefined) {
    throw invalid('the model does not say how long its context is: give the option contextLength');
  }
  if (wanted !== undefined && limit !== undefined && wanted > limit) {
    throw new WeftError('limit', `contextLength is ${wanted}, but the model's own is ${limit}`);
  }
  return Math.min(wanted ?? (limit as number), MOST_CONTEXT);
}

export async function loadLocalGenerator(
  host: Host,
  source: ModelSource | Graph,
  options: GeneratorOptions,
): Promise<LocalGenerator> {
  const { contextLength: wanted, kvCache, grammarUrl } = options;
  if (wanted !== undefined) checkInteger(wanted, 'contextLength', 1);
  if (kvCache !== undefined) checkChoice(kvCache, 'kvCache', ['float32', 'float16']);
  let published!: Published;
  let contextLength!: number;
  let shortLength: number | undefined;
  const model = await loadHere(host, source, { ...options, needsTokenizer: true }, (engine, parsed) => {
    // Taken rather than read, so that the engine does not keep the tokenizer's text.
    const property = (key: string): string | undefined => engine.call((native) => native.takeProperty(parsed, key));
    engine.call((native) => native.adaptDecoder(parsed, kvCache ?? ''));
    published = readPublished(property);
    contextLength = chooseContext(wanted, Number(property('weftnn.context_length') ?? published.contextLength));
    shortLength = Number(property('weftnn.short_length') ?? published.shortLength);
  });
  try {
    const { engine, handle, gpu } = model.session;
    const settings = {
      contextLength,
      headSize: sizeOrZero(published.headSize, MOST_HEAD_SIZE),
      shortLength: sizeOrZero(shortLength, MOST_CONTEXT),
    };
    // The decoder keeps the session alive.
    const decoder = engine.call((native) => native.openDecoder(handle, settings));
    const grammars = new Grammars(grammarUrl as string, published);
    return new LocalGenerator({ host, engine, decoder, published, grammars, gpu: gpu?.retain() }, contextLength);
  } finally {
    await model.dispose();
  }
}
