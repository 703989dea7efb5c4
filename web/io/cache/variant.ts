// One URL may give another file, with the same validators, for other values of the option `headers`.
import type { LoadOptions } from '../../base/types.js';
import { sha256 } from '../files/hash.js';
import { parseUrl } from '../files/urls.js';
import type { Version } from '../files/version.js';

/** By name, the digests of the caller's headers that may have chosen a file. */
export type Variant = Record<string, string>;

/** @internal */
export async function variantOf(
  url: string,
  { vary = [], target }: Version,
  { access }: LoadOptions,
): Promise<Variant> {
  const sent = access?.origin === parseUrl(url).origin ? access.headers : [];
  const variant: Variant = {};
  for (const [name, value] of sent) {
    // A redirect's own Vary is not seen. Where Authorization chose the target, the check of the target shows it.
    const mayChooseTarget = target !== undefined && name !== 'authorization';
    if (vary.includes(name) || vary.includes('*') || mayChooseTarget) variant[name] = await sha256(`${url}\n${value}`);
  }
  return variant;
}

/** The names of the headers that only one of the two has, or that differ. */
export function differences(a: Variant = {}, b: Variant = {}): string[] {
  return Object.keys({ ...a, ...b }).filter((name) => a[name] !== b[name]);
}
