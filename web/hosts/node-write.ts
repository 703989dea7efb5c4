import {
  closeSync,
  existsSync,
  fsyncSync,
  openSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { WeftError, wrapError } from '../error.js';
import type { Sink } from '../save.js';
import { localPath } from './node-files.js';

// Node writes less than 2 GiB at a time.
const MOST_WRITTEN = 2 ** 30;

/** Fills a temporary file and renames it, so that the path holds either what it held before or all of the new file. */
export function writeLocalFile(location: string, fill: (sink: Sink) => void): void {
  const path = localPath(location);
  if (!path) throw new WeftError('io', `cannot write "${location}": expected a path`);
  try {
    // A link is followed, not replaced.
    const target = existsSync(path) ? realpathSync(path) : path;
    const old = statSync(target, { throwIfNoEntry: false });
    if (old && !old.isFile()) throw new Error(`it is ${old.isDirectory() ? 'a folder' : 'not a file'}`);
    if (!existsSync(dirname(target))) throw new Error('its folder does not exist');
    const temporary = join(dirname(target), `.weftnn-${Math.random().toString(36).slice(2)}.tmp`);
    const descriptor = openSync(temporary, 'wx', old?.mode);
    try {
      try {
        fill((bytes) => {
          for (let done = 0; done < bytes.length; ) {
            done += writeSync(descriptor, bytes.subarray(done, done + MOST_WRITTEN));
          }
        });
        fsyncSync(descriptor);
      } finally {
        closeSync(descriptor);
      }
      renameSync(temporary, target);
    } finally {
      rmSync(temporary, { force: true });
    }
  } catch (error) {
    throw wrapError('io', `cannot write ${path}`, error);
  }
}
