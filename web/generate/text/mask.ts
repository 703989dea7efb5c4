// Keeps the text of a message from being read as special tokens.
import { invalid } from '../../base/error.js';
import type { AddedToken } from './tokenizer.js';

// Some models do not flag the tokens that mark their turns as special.
const TURN_MARK = /^<[|｜].*[|｜]>$|^<(start|end)_of_turn>$/;
const FIRST_PRIVATE_CHARACTER = 0xe000;
const LAST_PRIVATE_CHARACTER = 0xf8ff;

const escaped = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

/**
 * Matches the first character of any guarded token wherever it stands, since a template may join or cut a text and so
 * complete the token. It spares the start of a token that is not guarded, and for one that starts as a word does, the
 * letter on its own.
 */
function startsOf(guarded: string[], spared: string[]): RegExp | undefined {
  const startOf = (token: string): string => (/^[\p{L}\p{N}\s]/u.test(token) ? token : [...token][0]);
  const starts = [...new Set(guarded.map(startOf))];
  if (starts.length === 0) return undefined;
  const isInTheWay = (token: string): boolean =>
    starts.some((start) => token.startsWith(start)) && !guarded.some((other) => other.startsWith(token));
  const exceptions = spared.filter(isInTheWay).map(escaped).join('|');
  return new RegExp(`${exceptions && `(?!${exceptions})`}(?=${starts.map(escaped).join('|')}).`, 'gsu');
}

/** Which tokens no message may make, for one tokenizer and chat template. */
export class Guards {
  /** For what the model itself has said, which may hold such marks as `<think>`. */
  readonly inAnswers: RegExp | undefined;
  readonly elsewhere: RegExp | undefined;

  constructor(tokens: readonly AddedToken[], template: string) {
    // The template may look for these in a message, as it does to drop earlier reasoning.
    const tags = new Set(template.match(/<\/?\w+>/g));
    const build = (isGuarded: (token: AddedToken) => boolean): RegExp | undefined => {
      const contents = (wanted: boolean): string[] =>
        tokens.filter((token) => token.content !== '' && isGuarded(token) === wanted).map(({ content }) => content);
      return startsOf(contents(true), [...contents(false), ...tags]);
    };
    const marksTurns = ({ special, content }: AddedToken): boolean => special === true || TURN_MARK.test(content);
    this.inAnswers = build(marksTurns);
    this.elsewhere = build(
      (token) => marksTurns(token) || (/^[<[]./.test(token.content) && template.includes(token.content)),
    );
  }
}

/** Replaces characters by private ones that nothing else holds, and back. */
export class Mask {
  readonly #taken: Set<string>;
  readonly #standIns = new Map<string, string>();
  readonly #originals = new Map<string, string>();
  #next = FIRST_PRIVATE_CHARACTER;

  /** `texts` are all that the prompt is made from. */
  constructor(texts: string) {
    this.#taken = new Set(texts.match(/\p{Co}/gu));
  }

  #standInFor(character: string): string {
    while (!this.#standIns.has(character)) {
      if (this.#next > LAST_PRIVATE_CHARACTER) throw invalid('the messages hold every private character of Unicode');
      const standIn = String.fromCharCode(this.#next++);
      if (this.#taken.has(standIn)) continue;
      this.#standIns.set(character, standIn);
      this.#originals.set(standIn, character);
    }
    return this.#standIns.get(character) as string;
  }

  /** A copy of JSON data, with what `starts` matches replaced in each string and key. */
  apply(data: unknown, starts: RegExp | undefined): unknown {
    if (typeof data === 'string') return starts ? data.replace(starts, (first) => this.#standInFor(first)) : data;
    if (typeof data !== 'object' || data === null) return data;
    if (Array.isArray(data)) return data.map((item) => this.apply(item, starts));
    return Object.fromEntries(Object.entries(data).map((entry) => this.apply(entry, starts) as [string, unknown]));
  }

  undo(text: string): string {
    return text.replace(/\p{Co}/gu, (standIn) => this.#originals.get(standIn) ?? standIn);
  }
}
