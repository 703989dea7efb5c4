import { readFileSync } from 'node:fs';
import { parsePassages } from './passages.mjs';

/**
 * @param {string} file
 * @returns {import('./passages.mjs').Passage[]}
 */
export function readPassages(file) {
  let bytes;
  try {
    bytes = readFileSync(file);
  } catch (cause) {
    const reason = { ENOENT: 'there is no such file', EISDIR: 'it is a folder' }[cause.code] ?? cause.message;
    throw new Error(`cannot read ${file}: ${reason}`, { cause });
  }
  return parsePassages(bytes, file);
}
