import { liveBytes, peakOf, withModel } from '../api/support.js';
import { expectClose } from '../support/compare.js';
import { operatorModel, tensorOf, valuesOf } from '../support/onnx.js';
import { checkOp } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { runOperator } from '../support/wide.js';

const BNB4 = 'com.microsoft.MatMulBnb4';
const random = rng(4);

const weightsOf = ({ K, N, block_size }) => [
  random.tensor([Math.ceil((K * N) / 2)], 'uint8', { min: 0, max: 255 }),
  random.tensor([Math.ceil((K * N) / block_size)], 'float32', { min: 0.1, max: 1 }),
];
const identity = (size) =>
  tensorOf(
    Array.from({ length: size * size }, (_, i) => (i % (size + 1) === 0 ? 1 : 0)),
    [size, size],
  );

// Blocks run on from one row to the next, and with an odd K so do bytes.
const SIZES = [
  { K: 32, N: 4, block_size: 16 },
  { K: 1, N: 1, block_size: 16 },
  { K: 7, N: 5, block_size: 16 },
  { K: 37, N: 101, block_size: 64 },
  { K: 530, N: 51, block_size: 256 },
];

describe.each([0, 1])('quant_type %i', (quant_type) => {
  test.each(SIZES)('%j', async (sizes) => {
    for (const rows of [[], [1], [2, 2], [3, 7]]) {
      const inputs = [random.tensor([...rows, sizes.K]), ...weightsOf(sizes)];
      await checkOp(BNB4, inputs, { ...sizes, quant_type, training_mode: rows.length % 2 }, { constants: [1, 2] });
    }
  });

  test("decodes each weight to onnxruntime's very float", () => {
    const attrs = { K: 33, N: 9, block_size: 32, quant_type };
    return checkOp(BNB4, [identity(33), ...weightsOf(attrs)], attrs, { rtol: 0, atol: 0 });
  });
});

// onnxruntime's CPU kernel transposes B whatever this attribute says, so the oracle is its Gemm.
test.each(SIZES)('transB=0 multiplies by the [N, K] matrix itself: %j', async (sizes) => {
  const [attrs, weights, a] = [{ ...sizes, quant_type: 1 }, weightsOf(sizes), random.tensor([3, sizes.N])];
  const [transposed] = await checkOp(BNB4, [identity(sizes.K), ...weights], attrs);
  const expected = await checkOp('Gemm', [a, transposed], { transB: 1 });
  expectClose(await runOperator(BNB4, [a, ...weights], { ...attrs, transB: 0 }), expected);
});

test('float16', async () => {
  const as = (dtype) => (x) => (x.dtype === 'uint8' ? x : tensorOf(valuesOf(x), x.shape, dtype));
  const attrs = { ...SIZES[3], quant_type: 1 };
  const halves = [random.tensor([2, attrs.K]), ...weightsOf(attrs)].map(as('float16'));
  const expected = await checkOp(BNB4, halves.map(as('float32')), attrs);
  expectClose(await runOperator(BNB4, halves, attrs, { constants: [1, 2] }), expected.map(as('float16')));
});

test('a K of 0 gives zeros', async () => {
  const attrs = { K: 0, N: 3, block_size: 16, quant_type: 1 };
  for (const rows of [1, 6]) {
    const [y] = await runOperator(BNB4, [tensorOf([], [rows, 0]), ...weightsOf(attrs)], attrs);
    expectClose(y, tensorOf(new Float32Array(rows * 3), [rows, 3]));
  }
});

test('the weights stay at 4 bits, in a run too', async () => {
  const attrs = { K: 1024, N: 4096, block_size: 64, quant_type: 1 };
  const inputs = [random.tensor([8, attrs.K]), ...weightsOf(attrs)];
  const { bytes, feeds } = operatorModel(BNB4, inputs, attrs, { constants: [1, 2] });
  const [before, weightBytes] = [await liveBytes(), (attrs.K * attrs.N) / 2];
  await withModel(bytes, { threads: 1 }, async (model) => {
    expect((await liveBytes()) - before).toBeLessThan(1.25 * weightBytes);
    expect(await peakOf(() => model.run(feeds))).toBeLessThan(0.5 * weightBytes);
  });
});

test.each([
  [{ K: 33 }, /input 1 has shape \[64\]: expected 66 elements/],
  [{ block_size: 32 }, /input 2 has shape \[8\]: expected 4 elements/],
  [{ block_size: 24 }, /block_size is 24/],
  [{ quant_type: 2 }, /quant_type is 2/],
  [{ transB: 0 }, /expected 4 columns/],
])('refuses %j', (change, message) => {
  const inputs = [random.tensor([2, 32]), ...weightsOf(SIZES[0])];
  return expect(runOperator(BNB4, inputs, { ...SIZES[0], quant_type: 1, ...change })).rejects.toThrow(message);
});
