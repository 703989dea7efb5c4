// Bytes to text. The engine and the planner read only UTF-8.
import { type WeftErrorCode, wrapError } from './error.js';

// What the byte order mark of UTF-16 becomes when the file is read as UTF-8: two replacement characters.
const LOST_MARK = new TextEncoder().encode('\ufffd\ufffd');

const startsWith = (bytes: Uint8Array, start: Iterable<number>): boolean =>
  [...start].every((byte, i) => bytes[i] === byte);

/** UTF-16 is known by its byte order mark, or by the zero in a first character that is ASCII. */
export function encodingOf(bytes: Uint8Array): 'utf-8' | 'utf-16be' | 'utf-16le' {
  if (startsWith(bytes, [0xfe, 0xff]) || bytes[0] === 0) return 'utf-16be';
  if (startsWith(bytes, [0xff, 0xfe]) || bytes[1] === 0) return 'utf-16le';
  return 'utf-8';
}

/** UTF-16 that was read as UTF-8 has lost its mark, but is otherwise unharmed if it was all ASCII. */
function withoutLostMark(bytes: Uint8Array): Uint8Array {
  const rest = bytes.subarray(LOST_MARK.length);
  return startsWith(bytes, LOST_MARK) && rest.every((byte) => byte < 0x80) ? rest : bytes;
}

/** Decodes UTF-8 or UTF-16, and drops a byte order mark. Browsers refuse bytes in a SharedArrayBuffer. */
export function decodeText(bytes: Uint8Array, options?: { fatal: boolean }): string {
  const text = withoutLostMark(bytes);
  return new TextDecoder(encodingOf(text), options).decode(text);
}

/** Text in UTF-8 is returned as it is. `code` is that of the error for damaged UTF-16. */
export function asUtf8(bytes: Uint8Array, code: WeftErrorCode): Uint8Array {
  if (encodingOf(bytes) === 'utf-8') return bytes;
  try {
    return new TextEncoder().encode(decodeText(bytes, { fatal: true }));
  } catch (error) {
    throw wrapError(code, 'the UTF-16 text is truncated or damaged', error);
  }
}
