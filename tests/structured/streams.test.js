// A stream gives what the plain graph gives on the whole sequence, so a bad value never reaches back in time.
import { build, named, op, withModel } from '../passes/expressions.js';
import { tensorOf } from '../support/onnx.js';
import { inContext, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { expectWithin, STRUCTURES, structured } from './inputs.js';

const { Abs, Attention, Concat, Conv, Slice } = op;
const TOLERANCE = 4e-6;

/** Positions [first, end) along axis 2. */
function part({ shape, data }, first, end) {
  const inner = shape[3] ?? 1;
  const values = data.filter((_, index) => {
    const at = Math.floor(index / inner) % shape[2];
    return at >= first && at < end;
  });
  return tensorOf(values, shape.with(2, end - first));
}

const weights = rng(2).tensor([16, 16, 5]);
const history = Concat('past', 'x', { axis: 2 });
const cache = [1, 2, 'length', 8];
const noKeys = tensorOf([], [1, 2, 0, 8]);

const STREAMS = {
  'a causal convolution': {
    shape: [1, 16, 400],
    cuts: [0, 130, 131, 300, 400],
    whole: (x, change) => Conv(x, change(weights), { pads: [4, 0] }),
    step: [named('y', Conv(history, weights)), named('next', Slice(history, [-4], [2 ** 30], [2]))],
    inputs: { x: [1, 16, 'n'], past: [1, 16, 4] },
    carry: { next: 'past' },
  },
  'attention with a growing cache': {
    shape: [1, 2, 60, 8],
    cuts: [0, 25, 26, 27, 31, 59, 60],
    hasKeys: true,
    whole: (x) => Attention('k', 'k', x, { is_causal: 1 }),
    step: [
      named(['y', 'k_all', 'v_all'], Attention('k', 'k', 'x', null, 'k_past', 'v_past', { is_causal: 1 })),
      'k_all',
      'v_all',
    ],
    inputs: { x: [1, 2, 'n', 8], k: [1, 2, 'n', 8], k_past: cache, v_past: cache },
    carry: { k_all: 'k_past', v_all: 'v_past' },
    initial: { k_past: noKeys, v_past: noKeys },
  },
};

describe.each(['plain', 'relaxed-threads'])('on the %s binary', (binary) => {
  test.each(Object.keys(STREAMS))('%s', async (name) => {
    const { shape, cuts, hasKeys, whole, step, inputs, carry, initial } = STREAMS[name];
    const outputs = [
      named(
        'y',
        whole('x', (w) => w),
      ),
      named(
        'magnitude',
        whole(Abs('x'), (w) => op.Sign(Abs(w))),
      ),
    ];
    const plain = build(outputs, { x: shape, ...(hasKeys && { k: shape }) });
    await withModel(build(step, inputs).bytes, { binary, threads: 3 }, async (model) => {
      for (const structure of Object.keys(STRUCTURES)) {
        const all = { ...plain.feeds, x: structured(rng(3), structure, shape, [2]) };
        const { y, magnitude } = await runWeft(plain.bytes, all, { binary, optimize: false });
        const stream = await model.stream({ carry, initial });
        for (const [index, end] of cuts.slice(1).entries()) {
          const now = (tensor) => part(tensor, cuts[index], end);
          const result = await stream.run(Object.fromEntries(Object.entries(all).map(([key, x]) => [key, now(x)])));
          await inContext(`${structure}, up to ${end}`, () =>
            expectWithin(result.y, now(y), now(magnitude), TOLERANCE),
          );
        }
        await stream.dispose();
      }
    });
  });
});
