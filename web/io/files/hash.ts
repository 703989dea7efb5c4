import { describe, invalid, WeftError, wrapError } from '../../base/error.js';
import type { LoadOptions } from '../../base/types.js';
import type { ModelFile } from './file.js';

export async function sha256(content: string | Uint8Array<ArrayBuffer>): Promise<string> {
  const hash = await crypto.subtle.digest(
    'SHA-256',
    typeof content === 'string' ? new TextEncoder().encode(content) : content,
  );
  return Array.from(new Uint8Array(hash), (byte) => byte.toString(16).padStart(2, '0')).join('');
}

/** The hashes of the option `sha256`, in lower case. */
export function trustedHashes({ sha256: given }: LoadOptions): string[] | undefined {
  if (given === undefined) return undefined;
  return Array.from([given].flat(), (hash) => {
    if (typeof hash === 'string' && /^[\da-f]{64}$/i.test(hash)) return hash.toLowerCase();
    throw invalid(`sha256 has ${describe(hash)}: expected 64 hexadecimal digits`);
  });
}

/** Throws unless the file has one of these hashes, if any are asked for. */
export async function checkHash(file: ModelFile, name: string, trusted: string[] | undefined): Promise<void> {
  if (!trusted) return;
  let hash: string;
  try {
    const whole = new Uint8Array(file.size);
    file.read(0, whole);
    hash = await sha256(whole);
  } catch (error) {
    throw wrapError('io', `cannot hash ${name}, which takes Web Crypto and a buffer of ${file.size} bytes`, error);
  }
  if (!trusted.includes(hash)) {
    throw new WeftError('io', `${name} is damaged or another file: its SHA-256 is ${hash}, which sha256 does not list`);
  }
}
