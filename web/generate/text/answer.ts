import type { Completion, Piece } from '../types.js';
import type { Tokenizer } from './tokenizer.js';

// What the bytes of an unfinished character decode to.
const UNFINISHED = '\ufffd';

/** The length of the longest end of the text that is the start of a stop string. */
function possibleStop(text: string, stops: readonly string[]): number {
  const longest = Math.min(text.length, Math.max(0, ...stops.map((stop) => stop.length - 1)));
  for (let length = longest; length > 0; length--) {
    const end = text.slice(-length);
    if (stops.some((stop) => stop.startsWith(end))) return length;
  }
  return 0;
}

/** Turns tokens into text as they come. It holds back what may yet become another character, or a stop string. */
export class Answer {
  readonly tokens: number[] = [];
  readonly #tokenizer: Tokenizer;
  readonly #stops: readonly string[];
  readonly #onPiece: ((piece: Piece) => void) | undefined;
  /** The tokens that are decoded together. Some tokenizers drop a space at the start, so the first are old ones. */
  #window: number[];
  #oldTokens: number;
  /** How much of the window's text has been taken. */
  #taken: number;
  #text = '';
  #held = '';
  #unfinished = '';
  /** The last token's piece, while text is held back that it must take if the answer ends there. */
  #waiting: Piece | undefined;

  /** `before` is the token that the answer goes on from, if it continues a text. */
  constructor(tokenizer: Tokenizer, stops: readonly string[], before?: number, onPiece?: (piece: Piece) => void) {
    this.#tokenizer = tokenizer;
    this.#stops = stops;
    this.#onPiece = onPiece;
    const isWhole = before !== undefined && !tokenizer.decode([before]).includes(UNFINISHED);
    this.#window = isWhole ? [before] : [];
    this.#oldTokens = this.#window.length;
    this.#taken = tokenizer.decode(this.#window).length;
  }

  /** The whole characters that the token adds. */
  #decode(token: number): string {
    this.#window.push(token);
    const text = this.#tokenizer.decode(this.#window);
    this.#unfinished = text.length > this.#taken && text.endsWith(UNFINISHED) ? UNFINISHED : '';
    const fresh = text.slice(this.#taken, text.length - this.#unfinished.length);
    this.#taken += fresh.length;
    if (!this.#unfinished && fresh) {
      this.#window = this.#window.slice(this.#oldTokens);
      this.#oldTokens = this.#window.length;
      this.#taken = this.#tokenizer.decode(this.#window).length;
    }
    return fresh;
  }

  #send(): void {
    if (this.#waiting) this.#onPiece?.(this.#waiting);
    this.#waiting = undefined;
  }

  /** Returns whether a stop string has ended the answer. */
  add(token: number): boolean {
    this.#send();
    this.tokens.push(token);
    const open = this.#held + this.#decode(token);
    const found = this.#stops.map((stop) => open.indexOf(stop)).filter((index) => index >= 0);
    const isStopped = found.length > 0;
    const text = open.slice(0, isStopped ? Math.min(...found) : open.length - possibleStop(open, this.#stops));
    this.#text += text;
    this.#held = isStopped ? '' : open.slice(text.length);
    if (isStopped) this.#unfinished = '';
    this.#waiting = { token, text };
    if (!this.#held && !this.#unfinished) this.#send();
    return isStopped;
  }

  end(finish: Completion['finish'], promptTokens: number, cachedTokens: number): Completion {
    const rest = this.#held + this.#unfinished;
    if (this.#waiting) this.#waiting.text += rest;
    this.#send();
    const { tokens } = this;
    return { text: this.#text + rest, tokens, finish, usage: { promptTokens, cachedTokens, newTokens: tokens.length } };
  }
}
