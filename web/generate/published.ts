// What a model's publisher says beside its weights: the tokenizer, the chat template, and how to sample.
import { WeftError, wrapError } from '../base/error.js';
import { CHECKPOINT_FILE } from '../io/files/locate.js';
import { TOKENIZER_FILE } from '../model/parts.js';
import { Chat, type Templates } from './text/chat.js';
import { type GgufKeys, ggufTokenizer, tokenNamed } from './text/gguf-tokenizer.js';
import { Tokenizer, type TokenizerJson } from './text/tokenizer.js';
import type { GenerateOptions } from './types.js';

export type SamplingDefaults = Pick<GenerateOptions, 'temperature' | 'topK' | 'topP' | 'minP' | 'repetitionPenalty'>;

export interface Published {
  tokenizer: Tokenizer;
  chat: Chat;
  /** The tokens that end an answer. */
  endings: Set<number>;
  defaults: SamplingDefaults;
  /** These are for an ONNX model, whose graph may not say them. */
  contextLength?: number;
  headSize?: number;
  /** With LongRoPE, the length past which the rotary embedding changes. */
  shortLength?: number;
}

/** Gives a property of the model's metadata. */
export type Properties = (key: string) => string | undefined;

// biome-ignore lint/suspicious/noExplicitAny: any JSON, whose fields are checked where they are used.
type Settings = Record<string, any>;

// GGUF files name only one or two of the tokens that end a turn.
const KNOWN_ENDINGS = [
  '<|eot_id|>',
  '<|eom_id|>',
  '<|end_of_text|>',
  '<|im_end|>',
  '<|endoftext|>',
  '<|end|>',
  '<end_of_turn>',
];
// What transformers samples with when a model's settings leave them out.
const TRANSFORMERS_SAMPLING = { temperature: 1, top_k: 50 };
// onnxruntime-genai's settings do not have it.
const PHI3_SHORT_LENGTH = 4096;

function parse(name: string, text: string | undefined): Settings {
  try {
    // Python writes these words, which are not JSON, for a length without a limit.
    const settings = JSON.parse((text ?? '{}').replace(/(?<=^\s*"\w+": )(-?Infinity|NaN)(?=,?\s*$)/gm, 'null'));
    if (typeof settings !== 'object' || settings === null) throw new Error('it is no object');
    return settings;
  } catch (error) {
    throw wrapError('invalid-model', `cannot read ${name}`, error);
  }
}

function templatesOf(given: unknown): Templates {
  const named = Array.isArray(given) ? given.map((entry) => [entry?.name, entry?.template]) : [['default', given]];
  return Object.fromEntries(named.filter(([, template]) => typeof template === 'string'));
}

function fromGguf(keys: GgufKeys, property: Properties): Published {
  const tokenizer = ggufTokenizer(keys, property('general.architecture'));
  const textOf = (name: 'bos' | 'eos'): string => tokenizer.vocabulary[tokenNamed(keys, name) ?? -1] ?? '';
  const templates = templatesOf([
    { name: 'default', template: keys['tokenizer.chat_template'] },
    { name: 'tool_use', template: keys['tokenizer.chat_template.tool_use'] },
  ]);
  const known = tokenizer.addedTokens.filter(({ content }) => KNOWN_ENDINGS.includes(content)).map(({ id }) => id);
  const setting = (name: string): number | undefined => {
    const text = property(`general.sampling.${name}`);
    return text === undefined ? undefined : Number(text);
  };
  return {
    tokenizer,
    chat: new Chat(tokenizer, templates, { bos_token: textOf('bos'), eos_token: textOf('eos') }),
    endings: new Set([...(['eos', 'eot', 'eom'] as const).flatMap((name) => tokenNamed(keys, name) ?? []), ...known]),
    defaults: {
      temperature: setting('temp'),
      topK: setting('top_k'),
      topP: setting('top_p'),
      minP: setting('min_p'),
      repetitionPenalty: setting('penalty_repeat'),
    },
  };
}

function samplingOf(generation: Settings): SamplingDefaults {
  const own = Object.fromEntries(Object.entries(generation).filter(([, value]) => value !== null));
  const { temperature, top_k, top_p, min_p }: Settings = own.do_sample ? { ...TRANSFORMERS_SAMPLING, ...own } : {};
  // Some servers turn the limit off with -1.
  return {
    temperature,
    topK: top_k === -1 ? 0 : top_k,
    topP: top_p,
    minP: min_p,
    repetitionPenalty: own.repetition_penalty,
  };
}

function shortLengthOf(config: Settings, genai: Settings): number | undefined {
  const scaling = config.rope_parameters ?? config.rope_scaling;
  if (scaling?.long_factor) return config.original_max_position_embeddings ?? scaling.original_max_position_embeddings;
  return genai.model?.type === 'phi3' && genai.model.context_length > PHI3_SHORT_LENGTH ? PHI3_SHORT_LENGTH : undefined;
}

function fromFiles(tokenizerText: string, property: Properties): Published {
  const read = (name: string): Settings => parse(name, property(name));
  const tokenizer = new Tokenizer(parse(TOKENIZER_FILE, tokenizerText) as TokenizerJson);
  const [settings, whole, genai] = ['tokenizer_config.json', CHECKPOINT_FILE, 'genai_config.json'].map(read);
  const generation = { ...genai.search, ...read('generation_config.json') };
  const config = { ...whole, ...whole.text_config };

  // Older files give each special token as an object.
  const named = Object.entries(settings).filter(([name]) => /^(bos|eos|unk|pad|sep|cls|mask)_token$/.test(name));
  const specialTokens = Object.fromEntries(named.map(([name, token]) => [name, token?.content ?? token ?? '']));
  const templates = { ...templatesOf(settings.chat_template), ...templatesOf(property('chat_template.jinja')) };
  const endings = [generation.eos_token_id ?? config.eos_token_id, genai.model?.eos_token_id].flat();
  const width = (config.hidden_size ?? config.n_embd) / (config.num_attention_heads ?? config.n_head);
  return {
    tokenizer,
    chat: new Chat(tokenizer, templates, specialTokens),
    endings: new Set([...endings, tokenizer.idOf(specialTokens.eos_token)].filter(Number.isInteger)),
    defaults: samplingOf(generation),
    contextLength: genai.model?.context_length ?? config.max_position_embeddings ?? config.n_positions,
    headSize: genai.model?.decoder?.head_size ?? config.head_dim ?? width,
    shortLength: shortLengthOf(config, genai),
  };
}

export function readPublished(property: Properties): Published {
  const gguf = property('gguf.tokenizer');
  if (gguf !== undefined) return fromGguf(JSON.parse(gguf), property);
  const tokenizer = property(TOKENIZER_FILE);
  if (tokenizer !== undefined) return fromFiles(tokenizer, property);
  throw new WeftError('io', `the model has no tokenizer: expected one in the file, or a ${TOKENIZER_FILE} beside it`);
}
