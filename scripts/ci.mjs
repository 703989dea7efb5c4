// What .ci/run does once the machine is ready: the tests, the linters, and one line that totals them.
import { rmSync } from 'node:fs';
import { lint } from './lint.mjs';
import { attempt, main, say } from './process.mjs';
import { readIfPresent } from './setup/cache.mjs';
import { findChromium, NO_CHROMIUM } from './setup/chromium.mjs';
import { SUMMARY } from './test.mjs';

/**
 * @param {string} name
 * @returns {import('./test.mjs').Tally[]}
 */
const failure = (name) => [{ name, passed: 0, failed: 1 }];

await main(import.meta.url, async () => {
  rmSync(SUMMARY, { force: true });
  await attempt('npm', ['test']);
  const summary = readIfPresent(SUMMARY);
  const tallies = [
    ...(summary ? JSON.parse(summary) : failure('npm test did not finish')),
    // A contributor may skip the browser tests, but CI may not.
    ...(findChromium() ? [] : failure(NO_CHROMIUM)),
    ...(await lint().catch((error) => failure(error.message))),
  ];
  for (const { name, failed } of tallies) if (failed > 0) say(`FAILED: ${name}`);
  const total = (key) => tallies.reduce((sum, tally) => sum + tally[key], 0);
  console.log(`${total('passed')} passed, ${total('failed')} failed`);
  return total('failed') > 0 ? 1 : 0;
});
