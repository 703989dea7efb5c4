// A fast path may only round: on any input, each output is as near the plain one as the values that it reads allow.
// WEFTNN_SEEDS=N tries more inputs.
import { build, named, op, withModel } from '../passes/expressions.js';
import { inContext } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { FAST_PATHS } from './fast-paths.js';
import { expectWithin, STRUCTURES, structured } from './inputs.js';

const SEEDS = Number(process.env.WEFTNN_SEEDS ?? 2);

const output = (name, expression) => named(name, op.Identity(expression));

/** The plain form runs unoptimised on the CPU, with the same `binary`. */
export async function checkFastPath(name, options) {
  const { shape, axes, others, result, plain = result, magnitude, tolerance } = FAST_PATHS[name](rng(1));
  const inputs = { x: shape, ...others };
  const modelOf = (...outputs) => build(outputs, inputs, { feeds: others }).bytes;
  const slowBytes = modelOf(output('y', plain), output('magnitude', magnitude));

  await withModel(modelOf(output('y', result)), options, (fast) =>
    withModel(slowBytes, { binary: options.binary, optimize: false }, async (slow) => {
      for (let seed = 0; seed < SEEDS; seed++) {
        for (const structure of Object.keys(STRUCTURES)) {
          const feeds = { x: structured(rng(seed), structure, shape, axes), ...others };
          const [actual, expected] = [await fast.run(feeds), await slow.run(feeds)];
          await inContext(`${structure}, seed ${seed}`, () =>
            expectWithin(actual.y, expected.y, expected.magnitude, tolerance),
          );
        }
      }
    }),
  );
}
