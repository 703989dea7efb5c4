// Random graphs must give the same results optimised, unoptimised and natively.
import { checkModel } from '../support/oracle.js';
import { randomModel } from './random-graphs.js';

const SEEDS = Number(process.env.WEFTNN_SEEDS ?? 100);

test.each(Array.from({ length: SEEDS }, (_, seed) => seed))('random graph %d', (seed) => {
  const { bytes, feeds, keep } = randomModel(seed);
  return checkModel(bytes, feeds, { rtol: 1e-3, atol: 1e-4, load: { keep } });
});
