// Where the entry points of a built checkout of weftnn are.
import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

/**
 * @param {string} checkout
 * @param {'node' | 'default'} condition of its package's exports
 * @returns {{ main: string, ops: string, engine: string }} two files, and the folder of the binaries
 */
export function entriesOf(checkout, condition) {
  const { exports } = JSON.parse(readFileSync(join(checkout, 'package.json'), 'utf8'));
  const [main, ops] = ['.', './ops'].map((name) => resolve(checkout, exports[name][condition].default));
  if (!existsSync(main)) throw new Error(`${checkout} is not built: it lacks ${main}`);
  return { main, ops, engine: resolve(checkout, 'dist', 'engine') };
}
