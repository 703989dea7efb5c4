import { WeftError } from '../base/error.js';
import { readText } from './files.js';

export interface Line {
  text: string;
  /** The file and the line's number, for errors. */
  place: string;
}

/** The lines that are not blank. */
export function readLines(path: string): Line[] {
  return readText(path)
    .split(/\r\n|\r|\n/)
    .map((text, i) => ({ text, place: `${path}, line ${i + 1}` }))
    .filter(({ text }) => text.trim() !== '');
}

/** Says where the work failed, if it does. */
export function atPlace<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (cause) {
    const code = cause instanceof WeftError ? cause.code : 'invalid-input';
    throw new WeftError(code, `${place}: ${(cause as Error).message.replace(/^line 1: /, '')}`, { cause });
  }
}
