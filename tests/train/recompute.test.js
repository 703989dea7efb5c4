import { jest } from '@jest/globals';
import { memory } from 'weftnn';
import { cond, init, ops, trace } from 'weftnn/ops';
import { checkpoint, grad, noRecompute, valueAndGrad, vjp } from 'weftnn/train';
import { read, sum } from '../eager/support.js';
import { expectCloseToScale } from '../support/compare.js';
import { rng } from '../support/random.js';
import { convolutional, deepNetwork, encoder } from './networks.js';

beforeAll(() => init({ threads: 2 }));

const x = rng(1).tensor([4, 4]);

const NETWORKS = {
  dense: deepNetwork({ depth: 24, width: 16, batch: 512 }),
  convolutional: convolutional({ depth: 12, channels: 16, size: 24 }),
  encoder: encoder({ depth: 4, width: 16, heads: 2, batch: 4, length: 48 }),
  'encoder with dropout': encoder({ depth: 3, width: 16, heads: 2, batch: 4, length: 48, dropout: 0.2 }),
};

/** The loss and gradients from one seed, and the most memory that compiling and two calls took. */
async function run({ params, input, loss }, wrap, options) {
  const step = valueAndGrad(loss(wrap), options);
  await memory({ resetPeak: true });
  const { liveBytes } = await memory();
  read(() => step(params, input));
  await init({ seed: 7 });
  const results = read(() => step(params, input));
  step.dispose();
  return { results, peak: (await memory()).peakBytes - liveBytes };
}

function expectSame(actual, expected) {
  // Some gradients are zero but for rounding, so all share one scale.
  const joined = (list) => [
    {
      dtype: 'float32',
      shape: [list.reduce((n, { data }) => n + data.length, 0)],
      data: Float32Array.from(list.flatMap(({ data }) => [...data])),
    },
  ];
  expectCloseToScale(actual.slice(0, 1), expected.slice(0, 1), 1e-5);
  expectCloseToScale(joined(actual.slice(1)), joined(expected.slice(1)), 1e-5);
}

describe.each(Object.entries(NETWORKS))('%s', (_, network) => {
  test('has the same gradients with checkpoints, and with chosen blocks', async () => {
    const plain = await run(network);
    expectSame((await run(network, checkpoint)).results, plain.results);
    const auto = await run(network, undefined, { recompute: 'auto' });
    expectSame(auto.results, plain.results);
    expect(auto.peak).toBeLessThan(plain.peak);
  });

  test('keeps every budget from the least that it names', async () => {
    const plain = await run(network);
    const error = await run(network, undefined, { memoryBudget: 1000 }).catch((error) => error);
    expect(error).toMatchObject({ code: 'limit', message: expect.stringMatching(/1000 bytes is too small/) });
    const least = Number(error.message.match(/least that would do is (\d+)/)[1]);
    expect(least).toBeLessThan(plain.peak);
    await expect(run(network, undefined, { memoryBudget: least - 1 })).rejects.toThrow(`is ${least}`);
    for (const memoryBudget of [least, (least + plain.peak) / 2, plain.peak]) {
      const { results, peak } = await run(network, undefined, { memoryBudget });
      expect(peak).toBeLessThanOrEqual(memoryBudget);
      expectSame(results, plain.results);
    }
  });
});

describe('the graph', () => {
  const copies = (graph) => graph.nodes().filter(({ name }) => name.endsWith('/recomputed'));
  const recomputed = (f, options) => copies(grad(f, options).graphs(x).after).map(({ op }) => op);
  const head = (y) => sum(ops.mul(y, y));

  test('has copies of inner values only, each behind a barrier that waits for a gradient', () => {
    const block = checkpoint((y) => ops.tanh(ops.sin(ops.exp(y))));
    const { before, after } = grad((y) => head(block(block(y)))).graphs(x);
    expect(copies(before)).toEqual([]);
    expect(copies(after).map(({ op }) => op)).toEqual(['Exp', 'Exp']);
    for (const copy of copies(after)) {
      const barrier = after.producer(copy.inputs[0]);
      expect([barrier.op, barrier.after.length]).toEqual(['Identity', 1]);
      expect(after.producer(barrier.after[0]).id).toBeGreaterThan(after.nodes().findLast(({ op }) => op === 'Tanh').id);
    }
  });

  test('has one copy of a value that several rules, or equal nodes, need', () => {
    const block = checkpoint((y) => ops.add(ops.sin(ops.exp(y)), ops.log(ops.exp(y))));
    expect(recomputed((y) => head(block(y)))).toEqual(['Exp']);
  });

  test('keeps each of several results, and what opts out', () => {
    const block = (exp) => checkpoint((y) => ({ a: ops.log(ops.tanh(exp(y))), b: [ops.sigmoid(y)] }));
    const using = (exp) => (y) => {
      const { a, b } = block(exp)(y);
      return head(ops.mul(a, b[0]));
    };
    expect(recomputed(using(ops.exp))).toEqual(['Exp', 'Tanh']);
    expect(recomputed(using(noRecompute(ops.exp)))).toEqual(['Tanh']);
  });

  test('has no copies under a budget that is ample', () => {
    const { params, input, loss } = NETWORKS.dense;
    expect(copies(grad(loss(), { memoryBudget: 1e9 }).graphs(params, input).after)).toEqual([]);
  });

  test('follows the outer of nested marks, with a warning', () => {
    const warn = jest.spyOn(console, 'warn').mockImplementation(() => {});
    const inner = checkpoint((y) => ops.tanh(ops.exp(y)));
    expect(recomputed((y) => head(checkpoint(() => ops.log(inner(y)))()))).toEqual(['Exp', 'Tanh']);
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/nested checkpoints/)]]);
    warn.mockRestore();
  });
});

test('random graphs with random blocks have the same gradients, traced and through vjp', () => {
  const operators = [ops.sin, ops.tanh, ops.transpose, ops.softmax, ops.add, ops.mul, ops.matMul];
  for (let seed = 0; seed < 25; seed++) {
    const using = (mark, exempt) => (y) => {
      const random = rng(seed);
      const values = [y];
      const pick = (list) => list[random.int(0, list.length - 1)];
      const grow = () => {
        const op = pick(operators);
        const operands = operators.indexOf(op) < 4 ? [pick(values)] : [pick(values), pick(values)];
        return values.push(ops.sin(pick([op, op, op, exempt(op)])(...operands)));
      };
      for (let block = 0; block < 5; block++) {
        const first = values.length;
        const body = () => [grow(), grow(), grow()] && values.splice(first).filter(() => random.int(0, 3) > 0);
        values.push(...pick([mark(body), mark(body), body])());
      }
      return sum(ops.sum(y, ...values.slice(-3)));
    };
    const same = (fn) => fn;
    const expected = read(() => [grad(using(same, same))(x)]);
    const marked = using(checkpoint, noRecompute);
    for (const compute of [trace(grad(marked)), grad(marked, { recompute: 'auto' }), (y) => vjp(marked, y)[1](1)[0]]) {
      expectCloseToScale(
        read(() => [compute(x)]),
        expected,
        1e-5,
      );
    }
  }
});

test('a budget is refused where memory depends on data', () => {
  const branching = (y) =>
    sum(
      cond(
        ops.less(sum(y), 0),
        () => y,
        () => ops.sin(y),
      ),
    );
  const selecting = (y) => sum(ops.gatherND(y, ops.transpose(ops.nonZero(y))));
  expect(() => grad(branching, { memoryBudget: 1e9 })(x)).toThrow(/cannot bound .*\(If\)/);
  expect(() => grad(selecting, { memoryBudget: 1e9 })(x)).toThrow(/cannot bound .*\(NonZero\)/);
});
