// The folder outside the checkout that holds tools, test data and models, shared by all checkouts of one user.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { withLock } from './lock.mjs';

const STAMP = '.weftnn-stamp';

/** @returns {string} */
function userCache() {
  if (process.platform === 'darwin') return join(homedir(), 'Library', 'Caches');
  if (process.platform === 'win32') return process.env.LOCALAPPDATA || join(homedir(), 'AppData', 'Local');
  return process.env.XDG_CACHE_HOME || join(homedir(), '.cache');
}

/**
 * A path in the cache.
 * @param {...string} parts
 * @returns {string}
 */
export function cachePath(...parts) {
  return resolve(process.env.WEFTNN_CACHE || join(userCache(), 'weftnn'), ...parts);
}

/**
 * @param {string} file
 * @returns {string | undefined}
 */
export function readIfPresent(file) {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    if (error.code === 'ENOENT') return undefined;
    throw error;
  }
}

/**
 * Returns a folder of the cache, after calling `make` to create it unless it was completed from the same recipe.
 * Conda prefixes cannot be moved, so the folder is made in place and a stamp, written last, marks it as whole.
 * @param {string} name its path within the cache
 * @param {string} recipe any text that changes when the contents should
 * @param {(dir: string) => Promise<unknown>} make
 * @param {(dir: string) => boolean} [isCurrent] a further check of a completed folder, which is made again if it fails
 * @returns {Promise<string>}
 */
export async function cached(name, recipe, make, isCurrent = () => true) {
  const dir = cachePath(name);
  const isWhole = () => readIfPresent(join(dir, STAMP)) === recipe && isCurrent(dir);
  if (isWhole()) return dir;
  await withLock(dir, async () => {
    if (isWhole()) return;
    rmSync(join(dir, STAMP), { force: true });
    rmSync(dir, { recursive: true, force: true });
    await make(dir);
    writeFileSync(join(dir, STAMP), recipe);
  });
  return dir;
}
