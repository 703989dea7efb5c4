import { printable } from '../model/profile/text.js';

/** Replaces the line of progress, where stderr is a terminal. Empty text clears it. */
export function showProgress(text: string): void {
  const { stderr } = process;
  if (!stderr.isTTY || process.env.TERM === 'dumb') return;
  stderr.write(`\r\x1b[K${printable(text).slice(0, (stderr.columns || 80) - 1)}`);
}

/** JSON that loses no number, and holds nothing that a terminal would obey. */
export function toJson(data: unknown): string {
  const spell = (_: string, value: unknown): unknown => {
    if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    return typeof value === 'number' && !Number.isFinite(value) ? String(value) : value;
  };
  return printable(JSON.stringify(data, spell));
}

export const formatNumber = (value: number): string => String(Number(value.toPrecision(5)));

/** Joins those that are not empty, with a blank line between. */
export const paragraphs = (...parts: string[]): string => parts.filter((part) => part !== '').join('\n\n');
