import { expectCloseToScale } from '../support/compare.js';
import { operatorModel, tensorOf } from '../support/onnx.js';
import { checkOp, runNative, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

const OP = 'com.microsoft.MatMulNBits';
const WEIGHTS = [1, 2, 3, 4, 5];
const random = rng(3);

function problem({ rows = [5], K = 70, N = 19, bits = 4, block_size = 32, zeros, bias, dtype = 'float32' }) {
  const blocks = Math.ceil(K / block_size);
  const zeroPoints = {
    packed: () => random.tensor([N, Math.ceil((blocks * bits) / 8)], 'uint8'),
    float: () => random.tensor([N, blocks], dtype, { min: 0, max: 2 ** bits - 1 }),
  };
  const inputs = [
    random.tensor([...rows, K], dtype),
    random.tensor([N, blocks, (block_size * bits) / 8], 'uint8'),
    random.tensor([N, blocks], dtype, { min: -0.02, max: 0.02 }),
    zeroPoints[zeros]?.(),
    null,
    bias ? random.tensor([N], dtype) : null,
  ];
  return { inputs, attrs: { K, N, bits, block_size } };
}

async function run(runtime, { inputs, attrs }) {
  const { bytes, feeds } = operatorModel(OP, inputs, attrs, { constants: WEIGHTS });
  return (await runtime(bytes, feeds)).y0;
}

describe.each([2, 4, 8])('%d bits', (bits) => {
  test.each([16, 32, 64, 256])('in blocks of %d', async (block_size) => {
    for (const [i, rows] of [[1], [3], [2, 2], [7], [1, 131]].entries()) {
      const sizes = { K: random.pick([1, 16, 70, 256, 301]), N: random.pick([1, 8, 19, 77]) };
      const { inputs, attrs } = problem({
        rows,
        bits,
        block_size,
        ...sizes,
        zeros: random.pick([null, 'packed']),
        bias: random.bool(),
      });
      await checkOp(OP, inputs, attrs, { constants: i === 3 ? [] : WEIGHTS, scale: 1e-4 });
    }
  });
});

test.each([1, 9])('float zero points, with %d rows', (rows) => {
  const { inputs, attrs } = problem({ rows: [rows], zeros: 'float' });
  return checkOp(OP, inputs, attrs, { constants: WEIGHTS, scale: 1e-4 });
});

test('float16', () => {
  const { inputs, attrs } = problem({ dtype: 'float16', zeros: 'packed', bias: true });
  return checkOp(OP, inputs, attrs, { constants: WEIGHTS, scale: 2e-3 });
});

test('g_idx', async () => {
  const { inputs, attrs } = problem({ K: 96, zeros: 'packed', bias: true });
  inputs[4] = tensorOf(random.shuffle(Array.from({ length: 96 }, (_, k) => k % 3)), [96], 'int32');
  // With g_idx onnxruntime misreads packed zero points, so it is given the same ones as floats.
  const nibbles = [...inputs[3].data].flatMap((byte, i) => (i % 2 ? [byte & 15] : [byte & 15, byte >> 4]));
  const expected = await run(runNative, { inputs: inputs.with(3, tensorOf(nibbles, [attrs.N, 3])), attrs });
  expectCloseToScale(await run(runWeft, { inputs, attrs }), expected, 1e-5);
  inputs[4].data[7] = 3;
  await expect(run(runWeft, { inputs, attrs })).rejects.toThrow(/g_idx holds 3/);
});

test.each([
  ['whole blocks', 128, (k) => k >> 5],
  ['a short last block', 70, (k) => k >> 5],
  ['uneven and empty groups', 128, (k) => (k < 99 ? 3 : 1)],
])('g_idx with %s', async (_, K, groupOf) => {
  for (const [rows, constants] of [
    [1, WEIGHTS],
    [9, WEIGHTS],
    [2, []],
  ]) {
    const { inputs, attrs } = problem({ rows: [rows], K, zeros: 'float', bias: true });
    inputs[4] = tensorOf(random.shuffle(Array.from({ length: K }, (_, k) => groupOf(k))), [K], 'int32');
    await checkOp(OP, inputs, attrs, { constants, scale: 1e-5 });
  }
});

describe.each([1, 6])('with %d rows', (rows) => {
  test.each([2, 4, 8])(
    'a huge activation whose %d-bit weights are zero costs the others no precision',
    async (bits) => {
      const { inputs, attrs } = problem({ rows: [rows], K: 256, bits });
      for (let row = 0; row < rows; row++) inputs[0].data[row * 256 + 40] = 3000;
      const middle = { 2: 0xaa, 4: 0x88, 8: 0x80 }[bits];
      for (let n = 0; n < attrs.N; n++) inputs[1].data[((n * 256 + 40) * bits) / 8] = middle;
      await checkOp(OP, inputs, attrs, { constants: WEIGHTS, scale: 1e-4 });
    },
  );

  test.each([16, 32, 128])('accuracy_level 4 stays within int8 rounding, in blocks of %d', async (block_size) => {
    for (const zeros of [null, 'packed', 'float']) {
      const { inputs, attrs } = problem({ rows: [rows], K: 200, block_size, zeros });
      const coarse = await run(runWeft, { inputs, attrs: { ...attrs, accuracy_level: 4 } });
      expectCloseToScale(coarse, await run(runNative, { inputs, attrs }), 0.01);
    }
  });

  test('NaN spoils its own row only, and zeros give zero', async () => {
    const { inputs, attrs } = problem({ rows: [rows + 1], K: 64, N: 2 });
    inputs[0].data.fill(0)[5] = Number.NaN;
    const { data } = await run(runWeft, { inputs, attrs });
    expect(Array.from(data, Math.abs)).toEqual([Number.NaN, Number.NaN, ...Array(2 * rows).fill(0)]);
  });
});

test.each([
  [{ K: 71 }, /expected 71 columns/],
  [{ N: 20 }, /expected 20 columns/],
  [{ bits: 3 }, /bits is 3/],
  [{ block_size: 24 }, /power of two/],
])('refuses %j', (change, message) => {
  const { inputs, attrs } = problem({});
  return expect(run(runWeft, { inputs, attrs: { ...attrs, ...change } })).rejects.toThrow(message);
});
