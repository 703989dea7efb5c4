import { describe, invalid, WeftError, wrapError } from '../../base/error.js';
import type { LoadOptions } from '../../base/types.js';
import { blocksOf, type ModelFile } from './file.js';

export interface Hashing {
  /** A SHA-256 that takes its bytes in pieces. */
  hasher(): { update(bytes: Uint8Array): unknown; digest(): Uint8Array };
}

const toHex = (bytes: Uint8Array): string => Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');

export async function sha256(content: string | Uint8Array<ArrayBuffer>): Promise<string> {
  const hash = await crypto.subtle.digest(
    'SHA-256',
    typeof content === 'string' ? new TextEncoder().encode(content) : content,
  );
  return toHex(new Uint8Array(hash));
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
export function checkHash(host: Hashing, file: ModelFile, name: string, trusted: string[] | undefined): void {
  if (!trusted) return;
  const hasher = host.hasher();
  try {
    for (const block of blocksOf(file)) hasher.update(block);
  } catch (error) {
    throw wrapError('io', `cannot hash ${name}`, error);
  }
  const hash = toHex(hasher.digest());
  if (!trusted.includes(hash)) {
    throw new WeftError('io', `${name} is damaged or another file: its SHA-256 is ${hash}, which sha256 does not list`);
  }
}
