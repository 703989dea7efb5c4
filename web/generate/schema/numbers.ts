// The grammar of the numbers between two bounds.
import { anyOf } from './ebnf.js';

export interface Bounds {
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
}

// So many digits always read back as they were written.
const MOST_DIGITS = 15;
const MOST_DECIMALS = 6;

/** The strings of digits from `low` to `high`, which have one length. A point goes before the last `decimals`. */
function digitsBetween(low: string, high: string, decimals: number): string {
  if (low === '') return '';
  const point = low.length === decimals ? '"." ' : '';
  const [first, last] = [Number(low[0]), Number(high[0])];
  const [zeros, nines] = ['0', '9'].map((digit) => digit.repeat(low.length - 1));
  const from = (start: number, end: number, restLow: string, restHigh: string): string =>
    `${point}[${start}-${end}] ${digitsBetween(restLow, restHigh, decimals)}`;
  if (first === last) return from(first, last, low.slice(1), high.slice(1));
  const [isLowCut, isHighCut] = [low.slice(1) !== zeros, high.slice(1) !== nines];
  const [start, end] = [first + Number(isLowCut), last - Number(isHighCut)];
  const choices = [
    ...(isLowCut ? [from(first, first, low.slice(1), nines)] : []),
    ...(start <= end ? [from(start, end, zeros, nines)] : []),
    ...(isHighCut ? [from(last, last, zeros, high.slice(1))] : []),
  ];
  return choices.length === 1 ? choices[0] : anyOf(choices);
}

/** The whole numbers from `low` to `high`, which are not negative, each written as so many units of the last decimal. */
function magnitudes(low: number, high: number, decimals: number): string[] {
  const choices: string[] = [];
  for (let length = decimals + 1; length <= MOST_DIGITS; length++) {
    const start = Math.max(low, length === decimals + 1 ? 0 : 10 ** (length - 1));
    const end = Math.min(high, 10 ** length - 1);
    const spell = (units: number): string => String(units).padStart(length, '0');
    if (start <= end) choices.push(digitsBetween(spell(start), spell(end), decimals));
  }
  return choices;
}

/** The first count of units, from `from` towards `to`, whose number `holds` is true of, as it is of all later ones. */
function firstThatHolds(from: number, to: number, holds: (units: number) => boolean): number {
  let [before, first] = [from - Math.sign(to - from), to + Math.sign(to - from)];
  while (Math.abs(first - before) > 1) {
    const middle = Math.trunc((before + first) / 2);
    if (holds(middle)) first = middle;
    else before = middle;
  }
  return first;
}

/** Undefined if there is no such number. */
export function numbersWithin(bounds: Bounds, isWhole: boolean): string | undefined {
  const { minimum = -Infinity, maximum = Infinity, exclusiveMinimum = -Infinity, exclusiveMaximum = Infinity } = bounds;
  const most = 10 ** MOST_DIGITS - 1;
  const choices: string[] = [];
  for (let decimals = 0; decimals <= (isWhole ? 0 : MOST_DECIMALS); decimals++) {
    const numberOf = (units: number): number => Number(`${units}e-${decimals}`);
    const low = firstThatHolds(
      -most,
      most,
      (units) => numberOf(units) >= minimum && numberOf(units) > exclusiveMinimum,
    );
    const high = firstThatHolds(
      most,
      -most,
      (units) => numberOf(units) <= maximum && numberOf(units) < exclusiveMaximum,
    );
    choices.push(...magnitudes(Math.max(low, 0), high, decimals));
    choices.push(...magnitudes(Math.max(-high, 1), -low, decimals).map((digits) => `"-" ${digits}`));
  }
  return choices.length === 0 ? undefined : anyOf(choices);
}
