// Choosing weights' types by pattern, and rounding to suit real inputs.
import { load } from 'weftnn';
import { checkpoint, folders } from '../generate/tiny.js';
import { node, model as onnxModel, tensorOf } from '../support/onnx.js';
import { runNative } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { expectFailure, floats, withModel } from './support.js';

const folder = folders();
const random = rng(8);
const uniform = (shape) => random.tensor(shape, 'float32', { min: -1, max: 1 });
const SIZE = 128;
const bytes = onnxModel({
  nodes: [
    node('MatMul', ['x', 'first.weight'], ['h']),
    node('Relu', ['h'], ['r']),
    node('MatMul', ['r', 'second.weight'], ['y']),
  ],
  inputs: { x: floats('rows', SIZE) },
  outputs: { y: floats('rows', SIZE) },
  initializers: { 'first.weight': uniform([SIZE, SIZE]), 'second.weight': uniform([SIZE, SIZE]) },
  opset: 21,
});

// Real inputs lie near a few directions, which is what calibration makes use of.
const DIRECTIONS = uniform([8, SIZE]).data;
function sample(rows = 32) {
  const [mix, x] = [uniform([rows, 8]).data, uniform([rows, SIZE]).data.map((noise) => noise / 20)];
  for (let i = 0; i < x.length; i++) {
    for (let k = 0; k < 8; k++) x[i] += mix[8 * Math.floor(i / SIZE) + k] * DIRECTIONS[k * SIZE + (i % SIZE)];
  }
  return { x: tensorOf(x, [rows, SIZE]) };
}

async function narrowed(options, source = bytes, loading = {}) {
  let report;
  const saving = { format: 'onnx', ...options, onNarrowed: (weights) => (report = weights) };
  return { file: await withModel(source, loading, (model) => model.save(saving)), report };
}

async function errorOf(file, feeds) {
  const [exact, rough] = [
    await runNative(bytes, feeds),
    await runNative(file, feeds, { graphOptimizationLevel: 'disabled' }),
  ];
  return Math.hypot(...exact.y.data.map((value, i) => value - rough.y.data[i])) / Math.hypot(...exact.y.data);
}

describe.each([false, true])('with worker %s', (worker) => {
  test.each(['int4', 'int8'])('calibration halves the error of %s on other inputs', async (weights) => {
    const [calibration, progress, feeds] = [[32, 7, 64, 200].map(sample), [], sample()];
    const plain = await narrowed({ weights }, bytes, { worker });
    const { file, report } = await narrowed(
      { weights, calibration, onProgress: (step) => progress.push(step) },
      bytes,
      { worker },
    );
    expect(report.map(({ isCalibrated }) => isCalibrated)).toEqual([true, true]);
    expect(progress).toEqual([0, 1].map((done) => ({ done, total: 2 })));
    expect(file.length).toBe(plain.file.length);
    expect(await errorOf(file, feeds)).toBeLessThan((await errorOf(plain.file, feeds)) / 2);
  });
});

test.each([
  ['one row', () => sample(1)],
  ['zeros', () => ({ x: tensorOf(new Float32Array(2 * SIZE), [2, SIZE]) })],
])('calibration on %s does little harm', async (_, make) => {
  const feeds = { x: uniform([32, SIZE]) };
  const [plain, calibrated] = [
    await narrowed({ weights: 'int4' }),
    await narrowed({ weights: 'int4', calibration: [make()] }),
  ];
  expect(await errorOf(calibrated.file, feeds)).toBeLessThan(1.5 * (await errorOf(plain.file, feeds)));
});

test('the first pattern that matches sets the type', async () => {
  const bitsOf = async (options) =>
    Object.fromEntries((await narrowed(options)).report.map(({ name, bits }) => [name, bits]));
  expect(await bitsOf({ weights: 'int4', weightTypes: { 'f*.weight': 'keep' } })).toEqual({ 'second.weight': 4 });
  expect(await bitsOf({ weightTypes: { '*cond*': 'float16', '*': 'int8' } })).toEqual({
    'first.weight': 8,
    'second.weight': 16,
  });
});

test('patterns also hold for a checkpoint that is narrowed as it is read', async () => {
  const dir = folder(checkpoint());
  const sizeWith = (weightTypes) =>
    withModel(dir, { weights: 'int4', weightTypes }, async (model) => (await model.save()).length);
  // Each of the two layers has 96 by 64 weights there, which take 18 bytes in 32 as Q4_0 and 34 as Q8_0.
  const growth = (await sizeWith({ '*up_proj*': 'int8' })) - (await sizeWith({}));
  expect(growth / ((2 * 96 * 64 * (34 - 18)) / 32)).toBeCloseTo(1, 1);
  await expectFailure(() => load(dir, { weightTypes: { '*upproj*': 'int8' } }), 'invalid-input', /\*upproj\*/);
});

test.each([
  [{ weightTypes: { first: 'int8' } }, /"first" matches.*first\.weight/],
  [{ weightTypes: { '*': 'int3' } }, /"int3"/],
  [{ calibration: [sample()] }, /give the option weights/],
  [{ weights: 'int4', calibration: [] }, /calibration has no inputs/],
  [{ weights: 'int4', calibration: [{ z: sample().x }] }, /no input "z"/],
  [{ weights: 'int4', calibration: [sample(), {}] }, /calibration\[1\]/],
  [{ weights: 'int4', calibration: [{ x: uniform([2, 3]) }] }, /"x"/],
  [{ weights: 'int4', calibration: [{ x: tensorOf(new Float32Array(SIZE).fill(Number.NaN), [1, SIZE]) }] }, /NaN/],
])('refusal %# names its cause', (options, message) =>
  expectFailure(() => narrowed(options), 'invalid-input', message),
);
