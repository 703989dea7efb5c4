// The part of the model tests that needs no Python, and so runs in `npm test`.
import { expectClose } from '../support/compare.js';
import { onlineTest } from '../support/online.js';
import { EXACT_INT8 } from '../support/oracle.js';
import { onBoth, runEach, SETUP_TIMEOUT } from './both.js';
import { encoderFeeds } from './feeds.js';

const SIZES = [
  [1, 2],
  [1, 13],
  [3, 37],
  [8, 16],
  [1, 128],
  [2, 257],
];
const atEverySize = (model, dir) =>
  runEach(
    model,
    SIZES.map(([batch, length]) => encoderFeeds(dir, batch, length)),
  );

function cosine(a, b) {
  const dot = (x, y) => x.reduce((sum, value, i) => sum + value * y[i], 0);
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

onlineTest(
  'MiniLM is within 1e-4 at several batch sizes and lengths',
  async () => {
    expectClose(...(await onBoth('minilm', atEverySize)), { rtol: 0, atol: 1e-4 });
  },
  SETUP_TIMEOUT,
);

// A difference in the last bit of an activation can move it a whole int8 step, and that spreads. So int8 results are
// held to a bound that adapts to the model: they must be nearer to the oracle's than quantising moved the oracle's.
onlineTest(
  'MiniLM in int8 differs by less than its own quantisation error',
  async () => {
    const [actual, expected] = await onBoth('minilm-int8', atEverySize, { native: EXACT_INT8 });
    const [, unquantised] = await onBoth('minilm', atEverySize);
    for (const [i, { last_hidden_state: reference }] of expected.entries()) {
      const ours = actual[i].last_hidden_state;
      expect(ours.shape).toEqual(reference.shape);
      expect(cosine(ours.data, reference.data)).toBeGreaterThan(
        cosine(unquantised[i].last_hidden_state.data, reference.data),
      );
    }
  },
  SETUP_TIMEOUT,
);
