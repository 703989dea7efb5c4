import { closeSync, constants, fstatSync, openSync, readSync, realpathSync } from 'node:fs';
import { dirname, isAbsolute, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { WeftError, wrapError } from '../error.js';
import type { ModelFile } from '../files/file.js';

// Node reads less than 2 GiB at a time.
const MOST_READ = 2 ** 30;

function attempt<T>(path: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw wrapError('io', `cannot read ${path}`, error);
  }
}

/** The path that a string names, or undefined if it is a URL to fetch. */
export function localPath(location: string): string | undefined {
  if (location.startsWith('file:')) return attempt(location, () => fileURLToPath(location));
  return /^(https?|data|blob):/i.test(location) ? undefined : location;
}

function isInside(folder: string, path: string): boolean {
  const route = relative(folder, path);
  return route !== '..' && !route.startsWith(`..${sep}`) && !isAbsolute(route);
}

// A link may not lead out of the model's folder. Hub caches link the model and its data into one store, so the folder
// of the model's own target counts too.
function confinedSibling(model: string, location: string): string {
  const path = resolve(dirname(model), location);
  const real = attempt(path, () => realpathSync(path));
  if (isInside(realpathSync(dirname(model)), real) || isInside(dirname(realpathSync(model)), real)) return real;
  throw new WeftError('invalid-model', `the external data "${location}" leads outside the model's folder`);
}

export function openLocalFile(path: string): ModelFile {
  // Without O_NONBLOCK, opening a named pipe would wait for ever.
  const descriptor = attempt(path, () => openSync(path, constants.O_RDONLY | (constants.O_NONBLOCK ?? 0)));
  const stats = fstatSync(descriptor);
  if (!stats.isFile()) {
    closeSync(descriptor);
    throw new WeftError('io', `cannot read ${path}: it is ${stats.isDirectory() ? 'a folder' : 'not a file'}`);
  }
  return {
    size: stats.size,
    read(offset, target) {
      for (let done = 0; done < target.length; ) {
        const piece = target.subarray(done, done + MOST_READ);
        const count = attempt(path, () => readSync(descriptor, piece, 0, piece.length, offset + done));
        if (count === 0) throw new WeftError('io', `cannot read ${path}: it shrank while it was being read`);
        done += count;
      }
    },
    close: () => closeSync(descriptor),
    sibling: (location) => confinedSibling(path, location),
  };
}
