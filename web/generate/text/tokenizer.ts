import { wrapError } from '../../base/error.js';
import { Tokenizer as Library } from '../libraries/tokenizers.js';

export interface AddedToken {
  id: number;
  content: string;
  special?: boolean;
}

/** One step of a tokenizer, as tokenizer.json spells it. */
export interface Step {
  type: string;
  [setting: string]: unknown;
}

export interface TokenizerJson {
  added_tokens: AddedToken[];
  normalizer: Step | null;
  pre_tokenizer: Step | null;
  model: Step;
  post_processor: Step | null;
  decoder: Step | null;
}

/** Where two neighbouring pieces come in the order of merges, if they merge at all. */
export type MergeRank = (left: string, right: string) => number | undefined;

interface Piece {
  token: string;
  bias: number;
  score?: number;
  next: Piece;
}

/** The parts of the library that have no public interface. */
interface Inner {
  model: { vocab: (string | undefined)[]; add_node(queue: { push(piece: Piece): void }, piece: Piece): void };
  pre_tokenizer: ((text: string, options: object) => string[]) | null;
}

export const GPT2_WORDS = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;

// A byte-level tokenizer spells a printable byte as itself, and the others as the characters from 256 on.
const UNPRINTABLE = [...Array(256).keys()].filter((byte) => byte <= 32 || (byte >= 127 && byte <= 160) || byte === 173);
const byteOfCharacter = (character: string): number =>
  UNPRINTABLE[character.charCodeAt(0) - 256] ?? character.charCodeAt(0);

export const splitBy = (pattern: string): Step => ({
  type: 'Split',
  pattern: { Regex: pattern },
  behavior: 'Isolated',
  invert: false,
});

/** In these two steps the library takes digits and white space as JavaScript does, and the models as Unicode does. */
function withUnicodeClasses(step: Step | null): Step | null {
  if (step?.type === 'Sequence')
    return { ...step, pretokenizers: (step.pretokenizers as Step[]).map(withUnicodeClasses) };
  if (step?.type === 'Digits') return splitBy(step.individual_digits ? String.raw`\p{N}` : String.raw`\p{N}+`);
  if (step?.type !== 'ByteLevel' || step.use_regex === false || step.add_prefix_space) return step;
  return { type: 'Sequence', pretokenizers: [splitBy(GPT2_WORDS), { ...step, use_regex: false }] };
}

function hasStep(step: Step | null, type: string): boolean {
  return step?.type === type || ((step?.decoders ?? []) as Step[]).some((inner) => hasStep(inner, type));
}

export class Tokenizer {
  readonly addedTokens: readonly AddedToken[];
  /** How its tokens spell bytes, in the words of the grammar library. */
  readonly spelling: 'byte_level' | 'byte_fallback' | undefined;
  readonly #library: Library;
  readonly #inner: Inner;

  /** `mergeRank` stands in for the model's list of merges. */
  constructor(json: TokenizerJson, mergeRank?: MergeRank) {
    try {
      this.#library = new Library({ ...json, pre_tokenizer: withUnicodeClasses(json.pre_tokenizer) }, {});
    } catch (error) {
      throw wrapError('invalid-model', 'cannot read the tokenizer', error);
    }
    this.#inner = this.#library as unknown as Inner;
    this.addedTokens = json.added_tokens;
    if (hasStep(json.decoder, 'ByteLevel')) this.spelling = 'byte_level';
    if (hasStep(json.decoder, 'ByteFallback')) this.spelling = 'byte_fallback';
    if (!mergeRank) return;
    this.#inner.model.add_node = (queue, piece) => {
      const rank = mergeRank(piece.token, piece.next.token);
      if (rank === undefined) return;
      piece.score = rank + piece.bias;
      queue.push(piece);
    };
  }

  /** By id. A model may have more rows than this has tokens. */
  get vocabulary(): readonly (string | undefined)[] {
    return this.#inner.model.vocab;
  }

  /** Only for a tokenizer that has a `spelling`. */
  bytesOf(id: number): number[] {
    const token = this.vocabulary[id] ?? '';
    if (this.spelling === 'byte_level') return Array.from(token, byteOfCharacter);
    const hex = /^<0x(\w\w)>$/.exec(token)?.[1];
    return hex ? [Number.parseInt(hex, 16)] : [...new TextEncoder().encode(token)];
  }

  idOf(token: string): number | undefined {
    return this.#library.token_to_id(token);
  }

  #ids(text: string, addsSpecial: boolean): number[] {
    try {
      return this.#library.encode(text, { add_special_tokens: addsSpecial }).ids;
    } catch (error) {
      throw wrapError('invalid-model', 'the tokenizer failed', error);
    }
  }

  /** Special tokens in the text count as such, and none is added. */
  encode(text: string): number[] {
    return this.#ids(text, false);
  }

  /** Like `encode`, but with the tokens that the model expects at the start, unless the text has them. */
  encodeText(text: string): number[] {
    const plain = this.encode(text);
    const around = this.#ids('', true);
    const start = around.slice(0, this.#ids('a', true).indexOf(this.encode('a')[0]));
    return start.every((token, i) => plain[i] === token) ? plain : [...start, ...plain];
  }

  /** `unmask` changes each stretch of text after the special tokens have been found, so it can make none. */
  encodeMasked(text: string, unmask: (text: string) => string): number[] {
    const split = this.#inner.pre_tokenizer;
    this.#inner.pre_tokenizer = (part, options) => (split ? split(unmask(part), options) : [unmask(part)]);
    try {
      return this.encode(text);
    } finally {
      this.#inner.pre_tokenizer = split;
    }
  }

  decode(tokens: readonly number[]): string {
    const known = tokens.filter((token) => this.vocabulary[token] !== undefined);
    return known.length === 0 ? '' : this.#library.decode(known, { clean_up_tokenization_spaces: false });
  }
}
