// Trains a network on handwritten digits, and reports to main.js as it goes. Stopping it is ending this worker.
import { fetchFile } from '../shared/page.js';
import { init, ops, scope, tensor, trace } from '../weftnn/ops/index.js';
import { adamW, cosineDecay, crossEntropy, trainer, warmUp } from '../weftnn/train/index.js';

const BATCH = 32;
const STEPS = 600;
const WARM_UP = 50;
const HELD_OUT_EVERY = 5;
const REPORT_MS = 100;

/** @typedef {{ pixels: number[], digit: number }} Sample */

/** @returns {Promise<Sample[]>} */
async function readDigits() {
  const text = await (await fetchFile('data/digits.csv')).text();
  return text
    .trim()
    .split('\n')
    .map((line) => line.split(',').map(Number))
    .map((row) => ({ pixels: row.slice(0, 64).map((ink) => ink / 16), digit: row[64] }));
}

/** @param {Sample[]} samples */
function toBatch(samples) {
  const pixels = new Float32Array(64 * samples.length);
  for (const [i, sample] of samples.entries()) pixels.set(sample.pixels, 64 * i);
  return {
    images: tensor(pixels, [samples.length, 1, 8, 8]),
    labels: tensor(Int32Array.from(samples, ({ digit }) => digit)),
  };
}

/** @type {(shape: number[], inputs: number, outputs: number) => object} */
const layer = (shape, inputs, outputs) => ({
  weight: ops.randomNormal({ shape, scale: Math.sqrt(2 / inputs) }),
  bias: tensor(new Float32Array(outputs)),
});

const randomWeights = () => ({
  first: layer([16, 1, 3, 3], 9, 16),
  second: layer([32, 16, 3, 3], 144, 32),
  last: layer([512, 10], 512, 10),
});

/** The ten digits' scores for each image. */
function network({ first, second, last }, images, isTraining) {
  const convolve = (x, { weight, bias }) => ops.relu(ops.conv(x, weight, bias, { pads: [1, 1, 1, 1] }));
  const features = ops.maxPool(convolve(convolve(images, first), second), { kernel_shape: [2, 2], strides: [2, 2] });
  return ops.gemm(ops.dropout(ops.flatten(features), 0.25, isTraining), last.weight, last.bias);
}

const guess = trace((weights, images) => ops.argMax(network(weights, images, false), { axis: 1 }));

/** @param {Sample[]} all */
async function train(all) {
  const heldOut = all.filter((_, i) => i % HELD_OUT_EVERY === 0);
  const seen = all.filter((_, i) => i % HELD_OUT_EVERY !== 0);
  const { images: heldOutImages } = toBatch(heldOut);

  const loss = (weights, { images, labels }) => crossEntropy(network(weights, images, true), labels);
  const optimizer = adamW({ learningRate: warmUp(WARM_UP, cosineDecay(0.005, STEPS - WARM_UP)) });
  const training = scope(() => trainer(loss, randomWeights(), optimizer));

  const losses = [];
  const start = performance.now();
  for (let reported = 0; losses.length < STEPS; ) {
    const picks = Array.from({ length: BATCH }, () => seen[Math.floor(Math.random() * seen.length)]);
    losses.push(training.step(toBatch(picks)));
    if (performance.now() - reported < REPORT_MS && losses.length < STEPS) continue;
    const guesses = scope(() => guess(training.params, heldOutImages).read().data);
    const samples = heldOut.map((sample, i) => ({ ...sample, guess: Number(guesses[i]) }));
    reported = performance.now();
    postMessage({ type: 'progress', losses, steps: STEPS, samples, seconds: (reported - start) / 1000 });
  }

  const signature = [{ name: 'images', dtype: 'float32', shape: ['batch', 1, 8, 8] }];
  const trained = trace((images) => scope(() => ({ scores: network(training.params, images, false) })), { signature });
  postMessage({ type: 'trained', onnx: await trained.save({ format: 'onnx' }) });
  trained.dispose();
  training.dispose();
}

Promise.all([readDigits(), init()])
  .then(([samples]) => train(samples))
  .catch(({ message }) => postMessage({ type: 'failed', message }));
