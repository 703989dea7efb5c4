// The grammar of the JSON strings, without their quotes, that a regular expression matches whole.
import { anyCharacter, anyOf, literal, repeat, unenforceable } from './ebnf.js';

/** The least and the most. */
type Counts = [number, number];

// A quantifier, the start of a group, a class, an escape, or one character.
const TOKEN =
  /(?:[*+?]|\{\d+(?:,\d*)?\})\??|\((?:\?(?::|<\w+>|<?[=!]))?|\[(?:\\.|[^\]\\])*\]|\\(?:[pPu]\{[^}]*\}|u\w{4}|x\w\w|c\w|.)|./gsu;
const QUANTIFIERS: Record<string, Counts> = { '*': [0, Infinity], '+': [1, Infinity], '?': [0, 1] };
const UNENFORCEABLE = /^(\(\?<?[=!]|\\[bBk1-9]|[$^])$/;
// JSON spells these with a backslash.
const ESCAPED = ['"', '\\', '\n', '\t'];
const SPACE = 0x20;
const FIRST_SURROGATE = 0xd800;

const DAY = String.raw`(0[1-9]|1\d|2[0-8])`;
const DATE = String.raw`([12]\d{3}-((0[1-9]|1[0-2])-${DAY}|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([12]\d(0[48]|[2468][048]|[13579][26])|2000)-02-29)`;
const TIME = String.raw`([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)`;
const BYTE = String.raw`(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
const HOST = String.raw`([a-z\d]+(-[a-z\d]+){0,3}\.){1,4}[a-z]{2,12}`;

/** For each `format`, the usual ways to write it. */
export const FORMATS: Readonly<Record<string, string>> = {
  date: DATE,
  time: TIME,
  'date-time': `${DATE}T${TIME}`,
  email: String.raw`[\w+-]+(\.[\w+-]+)*@${HOST}`,
  duration: String.raw`P(\d{1,4}D|T(\d{1,4}H(\d{1,2}M)?|\d{1,4}M(\d{1,2}S)?|\d{1,6}S))`,
  ipv4: String.raw`${BYTE}(\.${BYTE}){3}`,
  uri: String.raw`https?://${HOST}(/[\w.~/-]*)?(\?[\w.~=&+-]*)?`,
  uuid: String.raw`[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}`,
  uuid4: String.raw`[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}`,
};

let usualCharacters: string | undefined;

/** JavaScript itself says which characters a class or an escape matches. */
function charactersOf(atom: string, path: string): string {
  const pattern = new RegExp(`^${atom}$`, 'u');
  usualCharacters ??= Array.from({ length: FIRST_SURROGATE - SPACE }, (_, i) => String.fromCharCode(SPACE + i)).join(
    '',
  );
  const usual = (usualCharacters.match(new RegExp(atom, 'gu')) ?? []).filter(
    (character) => !ESCAPED.includes(character),
  );
  const others = [...ESCAPED, ...(atom >= '\ud800' ? [atom] : [])].filter((character) => pattern.test(character));
  const choices = [
    ...(usual.length > 0 ? [anyCharacter(usual)] : []),
    ...others.map((other) => literal(JSON.stringify(other).slice(1, -1))),
  ];
  if (choices.length === 0) throw unenforceable(path, `the pattern's ${atom} matches no usual character`);
  return choices.length === 1 ? choices[0] : anyOf(choices);
}

function countsOf(quantifier: string): Counts {
  const [least, most = least] = quantifier.replace(/[{}?]/g, '').split(',');
  return QUANTIFIERS[quantifier[0]] ?? [Number(least), most === '' ? Infinity : Number(most)];
}

/** A part of a pattern, with the lengths of its strings. */
interface Part {
  text: string;
  least: number;
  most: number;
}

const sum = (numbers: number[]): number => numbers.reduce((a, b) => a + b, 0);

function repeated({ text, least, most }: Part, [from, to]: Counts): Part {
  return { text: repeat(text, from, to), least: least * from, most: most === 0 || to === 0 ? 0 : most * to };
}

function oneOf(choices: Part[][]): Part {
  return {
    text: anyOf(choices.map((parts) => parts.map(({ text }) => text).join(' ') || '""')),
    least: Math.min(...choices.map((parts) => sum(parts.map(({ least }) => least)))),
    most: Math.max(...choices.map((parts) => sum(parts.map(({ most }) => most)))),
  };
}

/** `open` bounds the quantifiers that have no upper limit. */
function translate(pattern: string, path: string, atomOf: (atom: string) => string, open: Counts): Part {
  const tokens = pattern.match(TOKEN) ?? [];
  let next = 0;
  const counts = (token: string): Counts => {
    const [from, to] = countsOf(token);
    return to < Infinity ? [from, to] : [Math.max(from, open[0]), Math.max(from, ...open)];
  };
  /** Up to the end of the group. The whole string matches, so anchors at the two ends add nothing. */
  const readChoices = (isWhole: boolean): Part => {
    const choices: Part[][] = [[]];
    for (let token = tokens[next++]; token !== undefined && token !== ')'; token = tokens[next++]) {
      const parts = choices.at(-1) as Part[];
      const isLast = (tokens[next] ?? '|') === '|';
      if (isWhole && ((token === '^' && parts.length === 0) || (token === '$' && isLast))) continue;
      if (UNENFORCEABLE.test(token)) throw unenforceable(path, `the pattern has ${token}`);
      if (token === '|') choices.push([]);
      else if (token[0] === '(') parts.push(readChoices(false));
      else if (/^[*+?{]/.test(token)) parts.push(repeated(parts.pop() as Part, counts(token)));
      else parts.push({ text: atomOf(token), least: 1, most: 1 });
    }
    return oneOf(choices);
  };
  return readChoices(true);
}

/** `define` makes a rule, and returns its name. To keep within `lengths`, open repetitions are narrowed. */
export function stringsMatching(
  pattern: string,
  lengths: Counts,
  path: string,
  define: (body: string) => string,
): string {
  try {
    new RegExp(pattern, 'u');
  } catch (error) {
    throw unenforceable(path, (error as Error).message);
  }
  const atoms = new Map<string, string>();
  const atomOf = (atom: string): string => {
    if (!atoms.has(atom)) atoms.set(atom, define(charactersOf(atom, path)));
    return atoms.get(atom) as string;
  };
  const within = (open: Counts): Part => translate(pattern, path, atomOf, open);
  let [from, to] = [0, lengths[1]];
  while (from < lengths[0] && within([from, to]).least < lengths[0]) from++;
  while (to > from && within([from, to]).most > lengths[1]) to--;
  const { text, least, most } = within([from, to]);
  if (least < lengths[0] || most > lengths[1]) throw unenforceable(path, 'the pattern does not fit the length');
  return text;
}
