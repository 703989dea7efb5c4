// Keeps one text within a grammar. The grammar library also takes ill-formed UTF-8, such as an overlong spelling of a
// quote, for the character that it seems to mean. Decoding that would break the JSON, so it is refused here.
import type { GrammarMatcher } from '@mlc-ai/web-xgrammar';
import { WeftError } from '../../base/error.js';
import type { Published } from '../published.js';
import type { Tokenizer } from '../text/tokenizer.js';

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

export class Constraint {
  readonly #matcher: GrammarMatcher;
  readonly #tokenizer: Tokenizer;
  readonly #endings: Set<number>;
  #lastCharacter: number[] = [];

  constructor(matcher: GrammarMatcher, { tokenizer, endings }: Published) {
    this.#matcher = matcher;
    this.#tokenizer = tokenizer;
    this.#endings = endings;
  }

  async #mask(): Promise<Uint8Array> {
    return new Uint8Array((await this.#matcher.getNextTokenBitmask()).buffer);
  }

  async #canFinish(firstByte: number): Promise<boolean> {
    const mask = await this.#mask();
    return this.#tokenizer.vocabulary.some(
      (_, token) => isAllowed(mask, token) && isWellFormed([firstByte, ...this.#tokenizer.bytesOf(token)]),
    );
  }

  async #accepts(token: number): Promise<boolean> {
    // The end token adds no text.
    const bytes = this.#endings.has(token) ? [] : [...this.#lastCharacter, ...this.#tokenizer.bytesOf(token)];
    if (!isWellFormed(bytes)) return false;
    if (!this.#matcher.acceptToken(token)) {
      throw new WeftError('engine-failed', `the grammar refused its own token ${token}`);
    }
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
    const mask = await this.#mask();
    for (;;) {
      const token = sample(mask);
      if (await this.#accepts(token)) return token;
      mask[token >> 3] &= ~(1 << (token & 7));
    }
  }

  dispose(): void {
    this.#matcher.dispose();
  }
}
