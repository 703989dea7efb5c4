// Decides between the cached copy of one file and the server's.
import { WeftError } from '../../base/error.js';
import type { LoadOptions } from '../../base/types.js';
import { check } from '../files/check.js';
import { type Download, download } from '../files/download.js';
import { startsWith } from '../files/file.js';
import { Outage } from '../files/request.js';
import { contradicts, type Version } from '../files/version.js';
import type { FileHost } from '../hosts/file-host.js';
import type { Entry, Label } from './store.js';
import { differences, variantOf } from './variant.js';

/** Whether a copy may stand in for the server's answer. A token expires, so a new one does not rule it out. */
export async function suitsRequest(label: Label, options: LoadOptions): Promise<boolean> {
  const asked = await variantOf(label.url, label, options);
  return differences(label.variant, asked).every((name) => name === 'authorization');
}

/** Validators only tell apart the versions of one variant. */
async function isSameVariant(label: Label, now: Version, options: LoadOptions): Promise<boolean> {
  const vary = [...(label.vary ?? []), ...(now.vary ?? [])];
  return differences(label.variant, await variantOf(label.url, { ...label, vary }, options)).length === 0;
}

/**
 * The server's file, or `current` if the server confirms the copy, or `unchecked` if an outage leaves that open.
 * An outage after any sign that the server has another file is an error.
 */
export async function refresh(
  host: FileHost,
  copy: Entry,
  options: LoadOptions,
): Promise<Download | 'current' | 'unchecked'> {
  const { label } = copy;
  let isOld = false;
  const onCut = ({ file, version }: Download): void => {
    isOld ||= contradicts(label, version) || !startsWith(copy.file, file);
  };
  try {
    const { verdict, version, response } = await check(label.url, label, options);
    if (verdict === 'same' && (await isSameVariant(label, version, options))) return 'current';
    isOld = verdict === 'changed';
    return await download(host, label.url, options, { first: response, onCut });
  } catch (error) {
    if (!(error instanceof Outage)) throw error;
    if (!isOld) return 'unchecked';
    const message = `${error.message}; the cached copy is kept but not used, because the server has another version`;
    throw new WeftError('io', message, { cause: error.cause });
  }
}
