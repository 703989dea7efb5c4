import {
  closeSync,
  existsSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readdirSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeSync,
} from 'node:fs';
import { createRequire } from 'node:module';
import { hostname, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { WeftError, wrapError } from '../../base/error.js';
import type { Sink } from '../files/file.js';
import type { Shelf } from '../files/spool.js';
import { shownUrl } from '../files/urls.js';
import { localPath, readFully } from './node-files.js';

// Node writes less than 2 GiB at a time.
const MOST_WRITTEN = 2 ** 30;

/** A temporary file. Its name may give the machine and the process that write it. */
export const UNFINISHED = /^\.weftnn-(?:(?<machine>[0-9a-f]{8})_(?<pid>\d+)_)?\w+\.tmp$/;
// A writer never pauses for this long, which is all there is to go by for one on another machine.
const ABANDONED_MS = 600_000;

export function newSha256(): import('node:crypto').Hash {
  // Importing it would add up to 17 ms to the start of every program, and few write files.
  const { createHash }: typeof import('node:crypto') = createRequire(import.meta.url)('node:crypto');
  return createHash('sha256');
}

function thisMachine(): string {
  return newSha256().update(hostname()).digest('hex').slice(0, 8);
}

/** Returns the new file's path and its descriptor. */
function openTemporary(folder: string, mode?: number): [string, number] {
  const random = Math.random().toString(36).slice(2);
  const path = join(folder, `.weftnn-${thisMachine()}_${process.pid}_${random}.tmp`);
  return [path, openSync(path, 'wx+', mode)];
}

function append(descriptor: number, bytes: Uint8Array): void {
  for (let done = 0; done < bytes.length; ) done += writeSync(descriptor, bytes.subarray(done, done + MOST_WRITTEN));
}

/** A file that has no name, so that nothing is left of it however the process ends. */
export function temporaryShelf(): Shelf {
  const [path, descriptor] = openTemporary(tmpdir(), 0o600);
  rmSync(path);
  return {
    batchBytes: 0,
    add(chunks) {
      for (const chunk of chunks) append(descriptor, chunk);
    },
    read: (offset, target) => readFully(path, descriptor, offset, target),
    close: () => closeSync(descriptor),
  };
}

function isRunning(pid: number): boolean {
  try {
    // The signal 0 only asks.
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}

function isAbandoned(path: string, { machine, pid }: Record<string, string | undefined>): boolean {
  const idleMs = Date.now() - statSync(path).mtimeMs;
  if (idleMs > ABANDONED_MS) return true;
  if (machine !== thisMachine()) return false;
  // A container's process has the same id after each restart.
  return Number(pid) === process.pid ? idleMs > process.uptime() * 1000 : !isRunning(Number(pid));
}

/** Removes the temporary files of writers that were killed. A save does not depend on it. */
function removeAbandoned(folder: string): void {
  const ifAllowed = (action: () => void): void => {
    try {
      action();
    } catch {
      // The file is another user's or has just been renamed, or the folder cannot be listed.
    }
  };
  ifAllowed(() => {
    for (const name of readdirSync(folder)) {
      const writer = UNFINISHED.exec(name)?.groups;
      const path = join(folder, name);
      if (writer) ifAllowed(() => isAbandoned(path, writer) && rmSync(path));
    }
  });
}

function writablePath(location: string): string {
  const path = localPath(location);
  if (!path) throw new WeftError('io', `cannot write "${shownUrl(location)}": expected a path`);
  return path;
}

export function makeLocalFolder(location: string): void {
  const path = writablePath(location);
  try {
    mkdirSync(path, { recursive: true });
  } catch (error) {
    throw wrapError('io', `cannot make the folder ${path}`, error);
  }
}

/** Fills a temporary file and renames it, so that the path holds either what it held before or all of the new file. */
export function writeLocalFile(location: string, fill: (sink: Sink) => void): void {
  const path = writablePath(location);
  try {
    // A link is followed, not replaced.
    const target = existsSync(path) ? realpathSync(path) : path;
    const old = statSync(target, { throwIfNoEntry: false });
    if (old && !old.isFile()) throw new Error(`it is ${old.isDirectory() ? 'a folder' : 'not a file'}`);
    if (!existsSync(dirname(target))) throw new Error('its folder does not exist');
    removeAbandoned(dirname(target));
    const [temporary, descriptor] = openTemporary(dirname(target), old?.mode);
    try {
      try {
        fill((bytes) => append(descriptor, bytes));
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
