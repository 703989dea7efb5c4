// Pieces of the grammar library's notation.
import { WeftError } from '../../base/error.js';

/** `path` is the place in the schema. */
export function unenforceable(path: string, problem: string): WeftError {
  return new WeftError('unsupported', `the schema cannot be enforced: at ${path}, ${problem}`);
}

const codePoint = (code: number): string => `\\U${code.toString(16).padStart(8, '0')}`;

export function literal(text: string): string {
  return `"${text.replace(/[^\w {}[\],:.-]/gu, (character) => codePoint(character.codePointAt(0) as number))}"`;
}

export const anyOf = (choices: readonly string[]): string => `(${choices.join(' | ')})`;

/** The library takes a class of one member for a character, and any other for bytes. So each range is given twice. */
function byteClass(bytes: readonly number[]): string {
  const starts = bytes.filter((byte, i) => bytes[i - 1] !== byte - 1);
  const ends = bytes.filter((byte, i) => bytes[i + 1] !== byte + 1);
  const ranges = starts.map((start, i) => `${codePoint(start)}-${codePoint(ends[i])}`).join('');
  return `[${ranges}${ranges}]`;
}

function grouped<Key, Value>(entries: readonly (readonly [Key, Value])[]): [Key, Value[]][] {
  const groups = new Map<Key, Value[]>();
  for (const [key, value] of entries) if (!groups.get(key)?.push(value)) groups.set(key, [value]);
  return [...groups];
}

function anyOfBytes(spellings: readonly number[][]): string {
  if (spellings[0].length === 0) return '';
  const byFirst = grouped(spellings.map(([first, ...rest]) => [first, rest] as const));
  const byRest = grouped(byFirst.map(([first, rests]) => [anyOfBytes(rests), first] as const));
  return anyOf(byRest.map(([rest, firsts]) => `${byteClass(firsts)} ${rest}`));
}

/** One of these characters, which are in ascending order. The library's own classes are wrong beyond ASCII. */
export function anyCharacter(characters: readonly string[]): string {
  const encoder = new TextEncoder();
  return anyOfBytes(characters.map((character) => [...encoder.encode(character)]));
}

export function repeat(item: string, least: number, most: number): string {
  if (most === 0) return '""';
  if (most === Number.POSITIVE_INFINITY) return least === 0 ? `${item}*` : `${item}{${least},}`;
  return `${item}{${least},${most}}`;
}
