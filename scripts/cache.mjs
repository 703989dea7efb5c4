// The folder outside the checkout that holds tools, test data and models, shared by all checkouts of one user.
import { mkdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { say } from './process.mjs';

const STAMP = '.weftnn-stamp';
const HEARTBEAT_MS = 2_000;
const ABANDONED_MS = 60_000;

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
 * A lock's holder touches it regularly. Its process id would not do: the cache may be shared between containers.
 * @param {string} lock
 * @returns {boolean}
 */
function isAbandoned(lock) {
  const stats = statSync(lock, { throwIfNoEntry: false });
  return stats !== undefined && Date.now() - stats.mtimeMs > ABANDONED_MS;
}

/**
 * Runs `body` while no other process holds the same lock.
 * @template T
 * @param {string} lock
 * @param {() => Promise<T>} body
 * @returns {Promise<T>}
 */
export async function withLock(lock, body) {
  mkdirSync(dirname(lock), { recursive: true });
  const release = () => rmSync(lock, { force: true });
  for (let tries = 0; ; tries++) {
    try {
      writeFileSync(lock, '', { flag: 'wx' });
      break;
    } catch (error) {
      if (error.code !== 'EEXIST') throw error;
    }
    if (tries === 0) say(`waiting for the process that holds ${lock} (for a minute at most, if it has died)`);
    if (isAbandoned(lock)) release();
    else await sleep(500);
  }
  const heartbeat = setInterval(() => {
    try {
      utimesSync(lock, new Date(), new Date());
    } catch {
      // Someone cleared the cache under us; `body` will fail with a better message.
    }
  }, HEARTBEAT_MS);
  const interrupt = () => {
    release();
    process.exit(130);
  };
  process.once('SIGINT', interrupt);
  try {
    return await body();
  } finally {
    process.off('SIGINT', interrupt);
    clearInterval(heartbeat);
    release();
  }
}

/**
 * Returns a folder of the cache, after calling `make` to create it unless it was completed from the same recipe.
 * Conda prefixes cannot be moved, so the folder is made in place and a stamp, written last, marks it as whole.
 * @param {string} name its path within the cache
 * @param {string} recipe any text that changes when the contents should
 * @param {(dir: string) => Promise<unknown>} make
 * @returns {Promise<string>}
 */
export async function cached(name, recipe, make) {
  const dir = cachePath(name);
  const isWhole = () => readIfPresent(join(dir, STAMP)) === recipe;
  if (isWhole()) return dir;
  await withLock(`${dir}.lock`, async () => {
    if (isWhole()) return;
    rmSync(join(dir, STAMP), { force: true });
    rmSync(dir, { recursive: true, force: true });
    await make(dir);
    writeFileSync(join(dir, STAMP), recipe);
  });
  return dir;
}
