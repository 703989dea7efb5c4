// The time of one token of the 4-bit decoder as its context grows, with the cache fed by hand and in a stream.
//
//   npm run bench:decoding [-- --threads N]
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { load } from 'weftnn';
import { ensureModel } from '../tests/models/catalog.js';
import { carryOf, emptyCache, nextCache, tokenFeeds } from '../tests/models/decoding.js';
import { expectCloseToScale } from '../tests/support/compare.js';
import { rng } from '../tests/support/random.js';
import { summarize } from './measure/measure.js';
import { printHeader, printRow } from './report/table.js';

const WARM_UP = 4;
const TOKENS = 20;

const { values: options } = parseArgs({ options: { threads: { type: 'string', default: '1' } } });
const model = await load(join(await ensureModel('smollm2-q4'), 'model.onnx'), { threads: Number(options.threads) });

/** @param {number} length */
function randomCache(length) {
  const random = rng(1);
  const filled = ([name, { shape }]) => [name, random.tensor(shape.with(2, length))];
  return Object.fromEntries(Object.entries(emptyCache(model)).map(filled));
}

/** @template T @param {number[]} samples @param {() => Promise<T>} action */
async function timed(samples, action) {
  const start = performance.now();
  const result = await action();
  samples.push(performance.now() - start);
  return result;
}

printHeader(['Context', 'By hand, ms', 'In a stream, ms']);
for (const context of [64, 512, 2048]) {
  let cache = randomCache(context);
  const stream = await model.stream({ carry: carryOf(model), initial: cache });
  const [byHand, streamed] = [[], []];
  for (let token = 0; token < WARM_UP + TOKENS; token++) {
    const feeds = tokenFeeds(model, [100 + token], context + token);
    const results = await timed(byHand, () => model.run({ ...feeds, ...cache }));
    cache = nextCache(model, results);
    expectCloseToScale(await timed(streamed, () => stream.run(feeds)), { logits: results.logits }, 1e-5);
  }
  await stream.dispose();
  const cell = ({ ms, spread }) => `${ms.toFixed(1)} ±${(100 * spread).toFixed(0)}%`;
  printRow([context, ...[byHand, streamed].map((samples) => cell(summarize(samples.slice(WARM_UP))))]);
}
await model.dispose();
