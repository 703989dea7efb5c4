// The grammar of the JSON strings, without their quotes, that a regular expression matches whole.
import { anyCharacter, anyOf, literal, repeat, unenforceable } from './ebnf.js';

// A quantifier, the start of a group, a class, an escape, or one character.
const TOKEN =
  /(?:[*+?]|\{\d+(?:,\d*)?\})\??|\((?:\?(?::|<\w+>|<?[=!]))?|\[(?:\\.|[^\]\\])*\]|\\(?:[pPu]\{[^}]*\}|u\w{4}|x\w\w|c\w|.)|./gsu;
const QUANTIFIERS: Record<string, [number, number]> = { '*': [0, Infinity], '+': [1, Infinity], '?': [0, 1] };
const UNENFORCEABLE = /^(\(\?<?[=!]|\\[bBk1-9]|[$^])$/;
// JSON spells these with a backslash.
const ESCAPED = ['"', '\\', '\n', '\t'];
const SPACE = 0x20;
const FIRST_SURROGATE = 0xd800;

const DAY = String.raw`(0[1-9]|1\d|2[0-8])`;
const DATE = String.raw`([12]\d{3}-((0[1-9]|1[0-2])-${DAY}|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([12]\d(0[48]|[2468][048]|[13579][26])|2000)-02-29)`;
const TIME = String.raw`([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)`;
const BYTE = String.raw`(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
const HOST = String.raw`([a-z\d]+(-[a-z\d]+)*\.)+[a-z]{2,12}`;

/** For each `format`, the usual ways to write it. */
export const FORMATS: Readonly<Record<string, string>> = {
  date: DATE,
  time: TIME,
  'date-time': `${DATE}T${TIME}`,
  email: String.raw`[\w+-]+(\.[\w+-]+)*@${HOST}`,
  ipv4: String.raw`${BYTE}(\.${BYTE}){3}`,
  uri: String.raw`https?://${HOST}(/[\w.~/-]*)?(\?[\w.~=&+-]*)?`,
  uuid: String.raw`[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}`,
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

function countsOf(quantifier: string): [number, number] {
  const [least, most = least] = quantifier.replace(/[{}?]/g, '').split(',');
  return QUANTIFIERS[quantifier[0]] ?? [Number(least), most === '' ? Infinity : Number(most)];
}

export function stringsMatching(pattern: string, path: string): string {
  try {
    new RegExp(pattern, 'u');
  } catch (error) {
    throw unenforceable(path, (error as Error).message);
  }
  const tokens = pattern.match(TOKEN) ?? [];
  const atoms = new Map<string, string>();
  let next = 0;
  /** Up to the end of the group. The whole string matches, so anchors at the two ends add nothing. */
  const readChoices = (isWhole: boolean): string => {
    const choices: string[][] = [[]];
    for (let token = tokens[next++]; token !== undefined && token !== ')'; token = tokens[next++]) {
      const items = choices.at(-1) as string[];
      const isLast = (tokens[next] ?? '|') === '|';
      if (isWhole && ((token === '^' && items.length === 0) || (token === '$' && isLast))) continue;
      if (UNENFORCEABLE.test(token)) throw unenforceable(path, `the pattern has ${token}`);
      if (token === '|') choices.push([]);
      else if (token[0] === '(') items.push(readChoices(false));
      else if (/^[*+?{]/.test(token)) items.push(repeat(items.pop() as string, ...countsOf(token)));
      else items.push(atoms.get(token) ?? (atoms.set(token, charactersOf(token, path)).get(token) as string));
    }
    return anyOf(choices.map((items) => items.join(' ') || '""'));
  };
  return readChoices(true);
}
