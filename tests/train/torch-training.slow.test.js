// Optimisers, schedules and losses against PyTorch's.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { init, ops } from 'weftnn/ops';
import * as namespace from 'weftnn/train';
import { EXPORTERS, runPython } from '../../scripts/setup/python.mjs';
import { expectCloseToScale } from '../support/compare.js';
import { tensorOf } from '../support/dtypes.js';
import { rng } from '../support/random.js';

const train = { ...namespace };
const random = rng(7);
const STEPS = 8;
const CLASSES = 5;
const labels = (shape) => random.tensor(shape, 'int32', { min: 0, max: CLASSES - 1 });

const NETWORKS = {
  dense: {
    input: [6, 70],
    shapes: [[70, 33], [33], [33, CLASSES]],
    apply: ([w1, b1, w2], x) => ops.matMul(ops.tanh(ops.add(ops.matMul(x, w1), b1)), w2),
  },
  convolutional: {
    input: [4, 3, 25, 22],
    shapes: [[16, 3, 3, 3], [16], [16, 16, 3, 3], [16], [16], [16, 1, 3, 3], [16, CLASSES]],
    apply([w1, b1, w2, scale, shift, w3, w4], images) {
      const pads = [1, 1, 1, 1];
      const x = ops.maxPool(ops.relu(ops.conv(images, w1, b1, { pads })), {
        kernel_shape: [3, 3],
        strides: [2, 2],
        pads,
      });
      const unused = tensorOf(new Array(16).fill(1));
      const [normal] = ops.batchNormalization(ops.conv(x, w2, { pads }), scale, shift, unused, unused, {
        training_mode: 1,
        outputs: 3,
      });
      const sum = ops.add(x, ops.conv(ops.relu(normal), w3, { pads, group: 16 }));
      const pooled = ops.maxPool(sum, { kernel_shape: [2, 2], strides: [2, 2] });
      return ops.matMul(ops.flatten(ops.globalAveragePool(pooled)), w4);
    },
  },
};

const SCHEDULES = {
  constant: (rate) => rate,
  linear: (rate) => train.linearDecay(rate, 5, rate / 10),
  step: (rate) => train.stepDecay(rate, 3, 0.5),
  'warm cosine': (rate) => train.warmUp(3, train.cosineDecay(rate, 6)),
};

const RUNS = [
  { optimizer: 'sgd', options: {} },
  { optimizer: 'sgd', options: { momentum: 0.9, weightDecay: 0.1 }, schedule: 'step' },
  { optimizer: 'sgd', options: { momentum: 0.8, nesterov: true, clipNorm: 1.5 }, schedule: 'linear' },
  { optimizer: 'sgd', options: { momentum: 0.9, weightDecay: 0.1, clipValue: 0.02 }, dtype: 'float64' },
  { optimizer: 'adamW', options: {} },
  { optimizer: 'adamW', options: { beta1: 0.8, beta2: 0.9, epsilon: 1e-3, weightDecay: 0.5 }, onlyMatrices: true },
  { optimizer: 'adamW', options: { clipNorm: 0.5, clipValue: 0.01 }, schedule: 'warm cosine' },
  { optimizer: 'adamW', options: { weightDecay: 0 }, dtype: 'float64' },
  { optimizer: 'sgd', options: { momentum: 0.9 }, network: 'convolutional' },
].map(({ network = 'dense', schedule = 'constant', dtype = 'float32', onlyMatrices, ...run }) => {
  const { input, shapes } = NETWORKS[network];
  return {
    ...run,
    network,
    schedule,
    dtype,
    rate: run.optimizer === 'sgd' ? 0.05 : 0.01,
    decays: shapes.map((shape) => !onlyMatrices || shape.length === 2),
    params: shapes.map((shape) => random.tensor(shape, dtype, { min: -0.3, max: 0.3 })),
    batches: Array.from({ length: STEPS }, () => [random.tensor(input, dtype), labels([input[0]])]),
  };
});

const SHAPE = [3, 4, CLASSES];
const shares = () => random.tensor(SHAPE, 'float32', { min: 0, max: 1 });
const weights = [0.5, 2, 1, 0.25, 3];
const LOSSES = [
  ['crossEntropy', labels([3, 4]), {}],
  ['crossEntropy', labels([3, 4]), { ignoreIndex: 2, weights }],
  ['crossEntropy', labels([3, 4]), { labelSmoothing: 0.1 }],
  [
    'crossEntropy',
    tensorOf([0, 1, -100, 4, 3, -100, 2, 2, 0, 1, 4, 4], [3, 4], 'int32'),
    { labelSmoothing: 0.2, ignoreIndex: -100, weights },
  ],
  ['crossEntropy', shares(), {}],
  ['crossEntropy', shares(), { labelSmoothing: 0.3, weights }],
  ['binaryCrossEntropy', shares(), {}],
  ['meanSquaredError', shares(), {}],
  ['meanAbsoluteError', shares(), {}],
  ['huber', shares(), { delta: 1.5 }],
].flatMap(([loss, targets, options]) =>
  ['mean', 'sum', 'none'].map((reduction) => {
    const x = random.tensor(SHAPE, 'float32', { min: -3, max: 3 });
    if (loss.endsWith('Entropy')) x.data.set([0, 120, -120]);
    return { loss, x, targets, options: { ...options, reduction } };
  }),
);

let expected;

beforeAll(async () => {
  await init();
  const folder = mkdtempSync(join(tmpdir(), 'weftnn-training-'));
  try {
    const plain = (_, value) => (ArrayBuffer.isView(value) ? [...value] : value);
    writeFileSync(join(folder, 'cases.json'), JSON.stringify({ runs: RUNS, losses: LOSSES }, plain));
    await runPython(EXPORTERS, [fileURLToPath(new URL('torch_training.py', import.meta.url))], folder);
    expected = JSON.parse(readFileSync(join(folder, 'expected.json'), 'utf8'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}, 3_600_000);

function expectLike(handle, { shape, data }, tolerance) {
  expectCloseToScale(handle.read(), tensorOf(data, shape, handle.dtype), tolerance);
}

test.each(RUNS.map((run, i) => [run.optimizer, run.options, run.schedule, run.network, run.dtype, i]))(
  '%s %j, at a %s rate, on a %s network in %s',
  (optimizer, options, schedule, network, dtype, i) => {
    const { params, rate, batches } = RUNS[i];
    const training = train.trainer(
      (weights, x, targets) => train.crossEntropy(NETWORKS[network].apply(weights, x), targets),
      params,
      train[optimizer]({
        ...options,
        learningRate: SCHEDULES[schedule](rate),
        decays: (name) => RUNS[i].decays[name.match(/^params\[(\d)]$/)[1]],
      }),
    );
    const tolerance = dtype === 'float64' ? 1e-12 : 1e-4;
    batches.forEach((batch, step) => {
      expect(Math.abs(training.step(...batch) / expected.runs[i].losses[step] - 1)).toBeLessThan(tolerance);
      expect(Math.abs(training.gradientNorm / expected.runs[i].norms[step] - 1)).toBeLessThan(tolerance);
    });
    for (const [p, param] of training.params.entries()) expectLike(param, expected.runs[i].params[p], tolerance);
    expect(training.traceCount).toBe(1);
  },
);

test.each(LOSSES.map(({ loss, options }, i) => [loss, options, i]))('%s %j', (loss, options, i) => {
  const { x, targets } = LOSSES[i];
  expectLike(train[loss](x, targets, options), expected.losses[i][0], 1e-5);
  const total = (input) => ops.reduceSum(train[loss](input, targets, options), { keepdims: 0 });
  expectLike(train.grad(total)(x), expected.losses[i][1], 1e-5);
});
