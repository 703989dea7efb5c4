// Keeps one text within a grammar.
import type { GrammarMatcher } from '@mlc-ai/web-xgrammar';
import type { Published } from '../published.js';

// A mask of all that the grammar allows can cost more than the model does, and most draws fit. So it is made only after
// this many have not.
const MOST_BLIND_DRAWS = 8;
// After these first bytes, some continuations are ill-formed, and they may be all that the grammar has in mind.
const DOUBTFUL_STARTS = [0xe0, 0xed, 0xf0, 0xf4];

const isContinuation = (byte: number): boolean => (byte & 0xc0) === 0x80;
const isAllowed = (mask: Uint8Array, token: number): boolean => (mask[token >> 3] & (1 << (token & 7))) !== 0;

/** The last character may be unfinished. */
function isWellFormed(bytes: number[]): boolean {
  try {
    new TextDecoder('utf-8', { fatal: true }).decode(Uint8Array.from(bytes), { stream: true });
    return true;
  } catch {
    return false;
  }
}

export function maskOf(tokens: readonly number[], size: number): Uint8Array {
  const mask = new Uint8Array(Math.ceil(size / 8));
  for (const token of tokens) mask[token >> 3] |= 1 << (token & 7);
  return mask;
}

export class Constraint {
  readonly #matcher: GrammarMatcher;
  readonly #published: Published;
  readonly #usable: Uint8Array;
  #lastCharacter: number[] = [];

  /** `usable` has a bit for each token that the grammar library knows. */
  constructor(matcher: GrammarMatcher, published: Published, usable: Uint8Array) {
    this.#matcher = matcher;
    this.#published = published;
    this.#usable = usable;
  }

  async #exactMask(): Promise<Uint8Array> {
    return new Uint8Array((await this.#matcher.getNextTokenBitmask()).buffer);
  }

  async #canFinish(firstByte: number): Promise<boolean> {
    const { tokenizer } = this.#published;
    const mask = await this.#exactMask();
    return tokenizer.vocabulary.some(
      (_, token) => isAllowed(mask, token) && isWellFormed([firstByte, ...tokenizer.bytesOf(token)]),
    );
  }

  /**
   * The library also takes ill-formed UTF-8, such as an overlong spelling of a quote, for the character that it seems
   * to mean. Decoding that would break the JSON, so it is refused here.
   */
  async #accepts(token: number): Promise<boolean> {
    const { tokenizer, endings } = this.#published;
    const bytes = endings.has(token) ? [] : [...this.#lastCharacter, ...tokenizer.bytesOf(token)];
    if (!isWellFormed(bytes) || !this.#matcher.acceptToken(token)) return false;
    const last = bytes[bytes.length - 1];
    if (DOUBTFUL_STARTS.includes(last) && !(await this.#canFinish(last))) {
      this.#matcher.rollBack(1);
      return false;
    }
    this.#lastCharacter = bytes.slice(bytes.map(isContinuation).lastIndexOf(false));
    return true;
  }

  /** Chooses the next token. `sample` gets a bit for each token that it may give. */
  async next(sample: (allowed: Uint8Array) => number): Promise<number> {
    let mask = this.#usable.slice();
    for (let draws = 1; ; draws++) {
      const token = sample(mask);
      if (await this.#accepts(token)) return token;
      if (draws === MOST_BLIND_DRAWS) mask = Uint8Array.from(await this.#exactMask());
      mask[token >> 3] &= ~(1 << (token & 7));
    }
  }

  dispose(): void {
    this.#matcher.dispose();
  }
}
