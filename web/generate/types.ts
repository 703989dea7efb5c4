import type { Device, LoadOptions } from '../base/types.js';

export interface GeneratorOptions extends LoadOptions {
  /** The most tokens in a prompt and its answer together. By default the model's own limit. */
  contextLength?: number;
  /** The type of the KV cache. By default the model's own, which for GGUF files and checkpoints is float32. */
  kvCache?: 'float32' | 'float16';
  /** @internal Where xgrammar.js is. */
  grammarUrl?: string;
}

export interface Message {
  role: string;
  content?: string | readonly { type: 'text'; text: string }[] | null;
  /** Others, such as `tool_calls`, reach the chat template as they are. */
  // biome-ignore lint/suspicious/noExplicitAny: with `unknown`, a caller's own interface would not be a Message.
  [field: string]: any;
}

/** A chat, a text to continue, or token ids. */
export type Prompt = readonly Message[] | string | ArrayLike<number>;

/** The sampling options default to the model's own settings, and without those to the likeliest token. */
export interface GenerateOptions {
  /** By default, as many as the context has room for. */
  maxTokens?: number;
  /** 0 is greedy. */
  temperature?: number;
  /** 0 for no limit. */
  topK?: number;
  topP?: number;
  minP?: number;
  repetitionPenalty?: number;
  /** Added to the logits, by token id. -Infinity bans a token. */
  logitBias?: Readonly<Record<number, number>> | ReadonlyMap<number, number>;
  seed?: number;
  /** The text ends before the first of these. */
  stop?: string | readonly string[];
  /** Goes on after the model's end-of-text token. */
  ignoreEos?: boolean;
  /** A JSON Schema that the text must satisfy. */
  schema?: object | boolean;
  /** Descriptions of functions, for the chat template. */
  tools?: readonly object[];
  /** Further variables of the chat template, such as `enable_thinking`. */
  templateVariables?: Readonly<Record<string, unknown>>;
  signal?: AbortSignal;
}

export interface Piece {
  token: number;
  /** What became certain with this token. It is empty while a character or a stop string may be under way. */
  text: string;
}

export interface Completion {
  text: string;
  /** Without the end-of-text token. */
  tokens: number[];
  /** 'stop' for the end-of-text token or a stop string, and 'length' for `maxTokens` or a full context. */
  finish: 'stop' | 'length';
  usage: {
    promptTokens: number;
    /** Those of the prompt that were not computed again. */
    cachedTokens: number;
    newTokens: number;
  };
}

/** @internal */
export interface GeneratorDescription {
  readonly contextLength: number;
  readonly device: Device;
}

/** @internal What a Generator asks of an engine, whether it is on this thread or in a worker. */
export interface GeneratorBackend extends GeneratorDescription {
  complete(prompt: Prompt, options: GenerateOptions, onPiece?: (piece: Piece) => void): Promise<Completion>;
  score(tokens: ArrayLike<number>, signal?: AbortSignal): Promise<number[]>;
  encode(text: string): Promise<number[]>;
  decode(tokens: ArrayLike<number>): Promise<string>;
  /** May be called twice. */
  dispose(): Promise<void>;
}
