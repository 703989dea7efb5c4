import { expectClose } from '../support/compare.js';
import { tensorOf } from '../support/onnx.js';
import { checkOp } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { runOperator } from '../support/wide.js';

const random = rng(35);
const scalar = (value, dtype = 'int64') => tensorOf([value], [], dtype);

function definition({ data, shape }) {
  const [n] = shape;
  const result = new Float64Array(2 * n);
  for (let k = 0; k < n; k++) {
    for (let j = 0; j < n; j++) {
      const angle = (-2 * Math.PI * ((j * k) % n)) / n;
      result[2 * k] += data[2 * j] * Math.cos(angle) - data[2 * j + 1] * Math.sin(angle);
      result[2 * k + 1] += data[2 * j] * Math.sin(angle) + data[2 * j + 1] * Math.cos(angle);
    }
  }
  return tensorOf(result, shape, 'float64');
}

test.each([1, 2, 3, 4, 6, 8, 31, 37, 45, 74, 128, 400, 509])('DFT of length %i, and back', async (n) => {
  const x = random.tensor([n, 2], 'float64');
  const [y] = await runOperator('DFT', [x]);
  expectClose(y, definition(x));
  expectClose(await runOperator('DFT', [y], { inverse: 1 }), [x]);
});

test.each([6, 7])('a real signal of length %i comes back from one side', async (n) => {
  const x = random.tensor([2, n, 3, 1], 'float64');
  const [y] = await runOperator('DFT', [x, null, scalar(1)], { onesided: 1 });
  expectClose(await runOperator('DFT', [y, scalar(n), scalar(1)], { onesided: 1, inverse: 1 }), [x]);
});

test.each([0, 1, -2])('DFT along axis %i, cut and padded', async (axis) => {
  for (const length of [3, 8]) {
    await checkOp('DFT', [random.tensor([4, 5, 6, 2]), scalar(length), scalar(axis)], {}, { scale: 1e-4 });
  }
});

test.each([0, 1])('STFT with onesided %i', async (onesided) => {
  const x = random.tensor([2, 100, 1]);
  await checkOp('STFT', [x, scalar(7), random.tensor([20])], { onesided }, { scale: 1e-4 });
  await checkOp('STFT', [x, scalar(30), null, scalar(16)], { onesided }, { scale: 1e-4 });
});

test.each(['HannWindow', 'HammingWindow', 'BlackmanWindow'])('%s', async (op) => {
  for (const periodic of [0, 1]) await checkOp(op, [scalar(13)], { periodic });
});

test.each([
  [80, 400, 16000, 0, 8000],
  [64, 1024, 22050, 60, 7600],
])('MelWeightMatrix of %i bands', (bands, length, rate, low, high) =>
  checkOp('MelWeightMatrix', [
    scalar(bands),
    scalar(length),
    scalar(rate),
    scalar(low, 'float32'),
    scalar(high, 'float32'),
  ]),
);

test.each([
  ['DFT', [random.tensor([4, 3])], /size 1 or 2/],
  ['DFT', [random.tensor([4, 2]), scalar(0)], /positive dft_length/],
  ['DFT', [random.tensor([4, 2]), null, scalar(-1)], /cannot be transformed/],
  ['STFT', [random.tensor([1, 8, 1]), scalar(0), null, scalar(4)], /positive frame_step/],
  ['STFT', [random.tensor([1, 8, 1]), scalar(1), null, scalar(9)], /frames of 9/],
  ['HannWindow', [scalar(-1)], /negative/],
  ['MelWeightMatrix', [scalar(8), scalar(16), scalar(100), scalar(0, 'float32'), scalar(90, 'float32')], /sample rate/],
])('%s refuses bad input %#', (op, inputs, message) => expect(runOperator(op, inputs)).rejects.toThrow(message));
