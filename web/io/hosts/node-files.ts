import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  realpathSync,
  statSync,
} from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { WeftError, wrapError } from '../../base/error.js';
import type { ModelFile } from '../files/file.js';

// Node reads less than 2 GiB at a time.
const MOST_READ = 2 ** 30;
// As many as Linux follows.
const MOST_LINKS = 40;
const HUB_STORE_MARKER = '.huggingface-shared-blobs';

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
  return /^(https?:|data:|blob:|[a-z][a-z\d+.-]+:\/\/)/i.test(location) ? undefined : location;
}

function isInside(folder: string, path: string): boolean {
  const route = relative(folder, path);
  return route !== '..' && !route.startsWith(`..${sep}`) && !isAbsolute(route);
}

/** The real folder of a path, of the link that it leads to, and so on to that of the file itself. */
function foldersOnTheWay(start: string): string[] {
  const folders: string[] = [];
  for (let path = start; folders.length < MOST_LINKS; ) {
    const folder = realpathSync(dirname(path));
    folders.push(folder);
    if (!lstatSync(path).isSymbolicLink()) break;
    path = resolve(folder, readlinkSync(path));
  }
  return folders;
}

/**
 * In huggingface_hub's cache, a snapshot's file links to CACHE/REPOSITORY/blobs/ETAG. That is either the file, or a link
 * to CACHE/blobs/XX/HASH in a store that all repositories share. A model and its data may each be in either place.
 */
function sharesHubCache(model: string, real: string): boolean {
  const store = join(real, '..', '..', '..', 'blobs');
  if (!existsSync(join(store, HUB_STORE_MARKER))) return false;
  const isInStore = (folder: string): boolean => dirname(folder) === store;
  const isOfRepository = (folder: string): boolean =>
    basename(folder) === 'blobs' && join(folder, '..', '..') === dirname(store);
  const blobFolders = foldersOnTheWay(model).filter((folder) => isInStore(folder) || isOfRepository(folder));
  return blobFolders.some((folder) => folder === dirname(real) || isInStore(dirname(real)));
}

// A link may not lead out of the model's folder. Hub caches link the model and its data into one store, so the folder
// of the model's own target counts too.
function confinedSibling(model: string, location: string): string {
  const path = resolve(dirname(model), location);
  return attempt(path, () => {
    const real = realpathSync(path);
    // Only the tokenizer of a model in a folder named onnx is looked for further out.
    const own = location.startsWith('../') ? dirname(path) : dirname(model);
    const folders = [realpathSync(own), dirname(realpathSync(model))];
    if (folders.some((folder) => isInside(folder, real)) || sharesHubCache(model, real)) return real;
    throw new WeftError('invalid-model', `the external data "${location}" leads outside the model's folder`);
  });
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    // Opening it as a file says what is wrong.
    return false;
  }
}

export function listFolder(path: string): string[] | undefined {
  if (!isFolder(path)) return undefined;
  const inner = join(path, 'onnx');
  return attempt(path, () => [
    ...readdirSync(path),
    ...(isFolder(inner) ? readdirSync(inner).map((name) => `onnx/${name}`) : []),
  ]);
}

/** `path` names the file in errors. */
export function readFully(path: string, descriptor: number, offset: number, target: Uint8Array): void {
  for (let done = 0; done < target.length; ) {
    const piece = target.subarray(done, done + MOST_READ);
    const count = attempt(path, () => readSync(descriptor, piece, 0, piece.length, offset + done));
    if (count === 0) throw new WeftError('io', `cannot read ${path}: it shrank while it was being read`);
    done += count;
  }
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
    read: (offset, target) => readFully(path, descriptor, offset, target),
    close: () => closeSync(descriptor),
    siblings: (location) => [confinedSibling(path, location)],
  };
}
