// Keeps two processes from filling one folder of the cache at the same time.
import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { say } from '../process.mjs';
import { ensureDependencies } from './dependencies.mjs';

const ABANDONED_MS = 60_000;
const UNTIL_FREE = { forever: true, minTimeout: 500, maxTimeout: 500 };

/**
 * Runs `body` while no other process holds the lock of `dir`.
 * @template T
 * @param {string} dir which need not exist
 * @param {() => Promise<T>} body
 * @returns {Promise<T>}
 */
export async function withLock(dir, body) {
  // A static import would fail in a fresh clone, before `npm ci` could run.
  await ensureDependencies();
  const { default: lockfile } = await import('proper-lockfile');
  const options = { lockfilePath: `${dir}.lockdir`, realpath: false, stale: ABANDONED_MS };
  mkdirSync(dirname(dir), { recursive: true });
  const release = await lockfile.lock(dir, options).catch((error) => {
    if (error.code !== 'ELOCKED') throw error;
    say(`waiting for the process that is making ${dir} (for a minute at most, if it has died)`);
    return lockfile.lock(dir, { ...options, retries: UNTIL_FREE });
  });
  try {
    return await body();
  } finally {
    await release();
  }
}
