// Steps that are awaited and add up batches, evaluation, and memory with symbolic sizes.
import { memory, tensor } from 'weftnn';
import { ops, scope } from 'weftnn/ops';
import { adamW, crossEntropy, init, meanSquaredError, sgd, trainer, valueAndGrad } from 'weftnn/train';
import { expectFailure, liveBytes } from '../api/support.js';
import { expectClose, expectCloseToScale } from '../support/compare.js';
import { rng } from '../support/random.js';

beforeAll(() => init({ threads: 1, seed: 1 }));

const random = rng(5);
const start = { w: random.tensor([6, 2]) };
const loss = ({ w }, x, y) => meanSquaredError(ops.matMul(x, w), y);
const batchOf = (rows) => [random.tensor([rows, 6]), random.tensor([rows, 2])];
const weightsOf = (training) => scope(() => training.params.w.read());

async function peakAbove(action) {
  const { liveBytes: before } = await memory({ resetPeak: true });
  await action();
  return (await memory()).peakBytes - before;
}

test('the batches of a step add up to one of all their rows', async () => {
  const [whole, inParts] = [0, 1].map(() => trainer(loss, start, adamW({ clipNorm: 0.1 })));
  for (let step = 0; step < 3; step++) {
    const batches = [batchOf(4), batchOf(4), batchOf(4)];
    const joined = [0, 1].map((i) => ops.concat(...batches.map((batch) => batch[i]), { axis: 0 }));
    expect(await inParts.stepAsync(batches)).toBeCloseTo(whole.step(...joined), 5);
    expect(inParts.gradientNorm).toBeCloseTo(whole.gradientNorm, 5);
    expectCloseToScale(weightsOf(inParts), weightsOf(whole), 1e-6);
  }
  expect(inParts.stepCount).toBe(3);
});

test('state goes from one batch to the next, and the last gives the other results', async () => {
  const counting = (params, x, y, seen) => [loss(params, x, y), ops.add(seen, 1), { seen }];
  const training = trainer(counting, start, sgd(), { state: tensor(0), hasAux: true });
  const [, aux] = await training.stepAsync([batchOf(1), batchOf(2), batchOf(3)]);
  expect([aux.seen.read().data[0], training.state.read().data[0]]).toEqual([2, 3]);
  expect(training.evaluate(...batchOf(2))[1].seen.read().data[0]).toBe(3);
});

test('a step that is aborted, or fails in a later batch, changes and keeps nothing', async () => {
  const training = trainer(loss, start, adamW());
  await training.stepAsync([batchOf(4)]);
  const [checkpoint, live] = [await training.save(), await liveBytes()];

  const controller = new AbortController();
  const batches = Array.from({ length: 50 }, () => batchOf(4));
  const stepping = training.stepAsync(batches, { signal: controller.signal });
  await expectFailure(() => training.step(...batchOf(4)), 'invalid-input', /under way/);
  await new Promise(setImmediate);
  controller.abort();
  await expect(stepping).rejects.toBe(controller.signal.reason);

  const spoilt = batchOf(4);
  spoilt[0].data[0] = Number.NaN;
  await expectFailure(() => training.stepAsync([batchOf(4), spoilt]), 'operator-failed', /NaN/);
  await expectFailure(() => training.stepAsync(batchOf(4)), 'invalid-input', /batches\[0\]/);
  expect(await training.save()).toEqual(checkpoint);
  expect(await liveBytes()).toBeLessThanOrEqual(live);

  const last = training.stepAsync(batches);
  training.dispose();
  await expectFailure(() => last, 'disposed', /trainer/);
});

test('evaluating gives the loss of the next step, and piles up nothing', async () => {
  const training = trainer(loss, start, sgd());
  const batch = batchOf(4);
  const round = () => expectClose(training.evaluate(...batch), training.step(...batch), { rtol: 1e-6 });
  round();
  round();
  const live = await liveBytes();
  for (let i = 0; i < 20; i++) round();
  expect(await liveBytes()).toBeLessThanOrEqual(live);
});

test('a budget holds for symbolic sizes, as batches grow', async () => {
  const layers = Array.from({ length: 16 }, () => random.tensor([32, 32]));
  const deep = (params, x) =>
    ops.reduceMean(
      params.reduce((h, w) => ops.tanh(ops.matMul(h, w)), x),
      { keepdims: 0 },
    );
  const signature = [{ dtype: 'float32', shape: ['rows', 32] }];
  const [small, large] = [random.tensor([8, 32]), random.tensor([4096, 32])];
  const plain = trainer(deep, layers, sgd(), { signature });
  const memoryBudget = 0.7 * (await peakAbove(() => plain.step(large)));
  const bounded = trainer(deep, layers, sgd(), { signature, memoryBudget });
  bounded.step(small);
  expect(await peakAbove(() => bounded.step(large))).toBeLessThan(memoryBudget);
  bounded.step(small);
  expect(bounded.traceCount).toBe(2);
  await expectFailure(() => bounded.step(random.tensor([40960, 32])), 'limit', /budget/i);
  // A batch that was refused leaves the plan as it was.
  expect(await peakAbove(() => bounded.step(large))).toBeLessThan(memoryBudget);
});

describe('a cross-entropy over a large vocabulary', () => {
  const [rows, width, classes] = [1024, 8, 4096];
  const [hidden, table] = [random.tensor([rows, width]), random.tensor([width, classes])];
  const labels = random.tensor([rows], 'int64', { min: 0, max: classes - 1 });
  labels.data.fill(-100n, 5, 300);
  const lossBy = (options) => (h) => crossEntropy(ops.matMul(h, table), labels, { ignoreIndex: -100, ...options });

  test.each(['mean', 'sum'])('has the %s and the gradient of one that is not split', (reduction) => {
    const [value, gradient] = valueAndGrad(lossBy({ reduction }))(hidden);
    // Weights keep it in one piece.
    const [wanted, wantedGradient] = valueAndGrad(lossBy({ reduction, weights: new Array(classes).fill(1) }))(hidden);
    expectCloseToScale([value.read(), gradient.read()], [wanted.read(), wantedGradient.read()], 1e-5);
  });

  test('never holds all the logits', async () => {
    const training = trainer(lossBy({}), hidden, sgd());
    for (const method of ['step', 'evaluate']) {
      expect(await peakAbove(() => training[method]())).toBeLessThan(4 * rows * classes * 0.75);
    }
  });
});
