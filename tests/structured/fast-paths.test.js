import { checkFastPath } from './check.js';
import { FAST_PATHS } from './fast-paths.js';

const BINARIES = ['plain', 'relaxed', 'plain-threads', 'relaxed-threads'];

describe.each(BINARIES)('on the %s binary', (binary) => {
  test.each(Object.keys(FAST_PATHS))('%s only rounds', (name) => checkFastPath(name, { binary, threads: 3 }));
});
