import { expectClose } from '../support/compare.js';
import { tensorOf, valuesOf } from '../support/dtypes.js';
import { float, operatorModel } from '../support/onnx.js';
import { checkOp, loadWeft, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

const random = rng(13);
const tensors = (shapes, dtype) => shapes.map((shape) => shape && random.tensor(shape, dtype));
const retyped = (x, dtype) => x && tensorOf(Array.from(valuesOf(x)), x.shape, dtype);

async function run(op, inputs, attrs, options) {
  const { bytes, feeds } = operatorModel(op, inputs, attrs, options);
  return (await runWeft(bytes, feeds)).y0;
}

const SKIP = 'com.microsoft.SkipLayerNormalization';
const SKIP_RMS = 'com.microsoft.SkipSimplifiedLayerNormalization';
const EMBED = 'com.microsoft.EmbedLayerNormalization';

test.each([
  ['LayerNormalization', [[3, 37], [37], [37]], {}, 3],
  ['LayerNormalization', [[2, 3, 1], [1]], {}, 1],
  [
    'LayerNormalization',
    [
      [2, 3, 1501],
      [3, 1501],
      [3, 1501],
    ],
    { axis: 1, epsilon: 0.1 },
    3,
  ],
  [
    'LayerNormalization',
    [
      [2, 3, 5],
      [2, 1, 5],
      [3, 1],
    ],
    {},
    1,
  ],
  [
    'LayerNormalization',
    [
      [2, 3, 3],
      [3, 1],
    ],
    {},
    1,
  ],
  [
    'RMSNormalization',
    [
      [5, 2, 19],
      [2, 19],
    ],
    { axis: -2 },
    1,
  ],
  ['SimplifiedLayerNormalization', [[5, 67], [67]], { epsilon: 1e-6 }, 2],
  [SKIP, [[2, 3, 37], [2, 3, 37], [37], [37], [37]], {}, 1],
  [SKIP, [[2, 3, 37], [1, 3, 37], [37], null, [37]], {}, 1],
  [SKIP_RMS, [[2, 3, 21], [3, 21], [21], [21]], { epsilon: 1e-5 }, 1],
  ['InstanceNormalization', [[2, 3, 47, 53], [3], [3]], {}, 1],
  ['GroupNormalization', [[2, 6, 7], [6], [6]], { num_groups: 2 }, 1],
  ['GroupNormalization', [[1, 6, 3, 2, 3], [6], [6]], { num_groups: 3, epsilon: 0.1 }, 1],
  ['LpNormalization', [[3, 5, 19]], { axis: 1, p: 1 }, 1],
  ['LpNormalization', [[3, 37]], {}, 1],
  ['MeanVarianceNormalization', [[3, 2, 5, 7]], {}, 1],
  ['LRN', [[2, 7, 3, 5]], { size: 5, alpha: 0.5 }, 1],
  ['LRN', [[1, 2, 3, 5]], { size: 7, alpha: 0.5, beta: 0.6, bias: float(2) }, 1],
])('%s of %j, in float32 and float64', async (op, shapes, attrs, outputs) => {
  const inputs = tensors(shapes);
  const [y] = await checkOp(op, inputs, attrs, { outputs });
  expectClose(
    retyped(
      await run(
        op,
        inputs.map((x) => retyped(x, 'float64')),
        attrs,
      ),
      'float32',
    ),
    y,
  );
});

test.each([[[5, 3]], [[2, 3, 5]], [[2, 3, 7, 11]]])('BatchNormalization of %j', async (shape) => {
  for (const dtype of ['float32', 'float64']) {
    const inputs = [...tensors([shape, [3], [3], [3]], dtype), random.tensor([3], dtype, { min: 0.1, max: 2 })];
    await checkOp('BatchNormalization', inputs);
    await checkOp('BatchNormalization', inputs, { training_mode: 1, momentum: 0.75 }, { outputs: 3 });
  }
});

test.each([SKIP, SKIP_RMS])('%s also gives the sum', async (op) => {
  const inputs = [tensorOf([1, 2, 3, 4], [1, 2, 2]), tensorOf([10, 20, 30, 40], [1, 2, 2]), tensorOf([1, 1])];
  const { bytes, feeds } = operatorModel(op, inputs, {}, { outputs: 4 });
  expectClose((await runWeft(bytes, feeds)).y3, tensorOf([11, 22, 33, 44], [1, 2, 2]));
});

test('float16 SkipLayerNormalization gives the same twice', async () => {
  const inputs = tensors([[1, 3, 16], [1, 3, 16], [16], [16], [16]], 'float16');
  const { bytes, feeds } = operatorModel(SKIP, inputs, {}, { constants: [1, 2, 3, 4] });
  const model = await loadWeft(bytes);
  const [first, second] = [await model.run(feeds), await model.run(feeds)];
  await model.dispose();
  expectClose(
    first.y0,
    retyped(
      await run(
        SKIP,
        inputs.map((x) => retyped(x, 'float32')),
      ),
      'float16',
    ),
  );
  expectClose(second, first, { rtol: 0, atol: 0 });
});

test.each([
  ['float32', 384],
  ['float32', 5003],
  ['float16', 384],
])('LayerNormalization of %s values near 1,000, in rows of %d', async (dtype, length) => {
  const x = random.tensor([1, length], dtype, { min: 998, max: 1002 });
  const values = Array.from(valuesOf(x));
  const average = (terms) => terms.reduce((a, b) => a + b) / length;
  const mean = average(values);
  const deviation = Math.sqrt(average(values.map((value) => (value - mean) ** 2)) + 1e-5);
  const expected = tensorOf(
    values.map((value) => (value - mean) / deviation),
    x.shape,
    dtype,
  );
  expectClose(await run('LayerNormalization', [x, tensorOf(Array(length).fill(1), [length], dtype)]), expected, {
    atol: 1e-4,
  });
});

test('equal values normalise to exactly the bias', async () => {
  const [scale, bias] = tensors([[77], [77]]);
  const y = await run('LayerNormalization', [tensorOf(Array(77).fill(1000.1)), scale, bias], { epsilon: 1e-12 });
  expectClose(y, bias, { rtol: 0, atol: 0 });
});

describe('EmbedLayerNormalization', () => {
  const ids = (max, shape = [2, 5]) => random.tensor(shape, 'int32', { min: 0, max });
  const [words, positions, segments, scale, bias] = tensors([[11, 9], [7, 9], [2, 9], [9], [9]]);
  const mask = tensorOf([1, 1, 1, 0, 0, 1, 1, 1, 1, 1], [2, 5], 'int32');

  test('with segments and a mask', () =>
    checkOp(EMBED, [ids(10), ids(1), words, positions, segments, scale, bias, mask], {}, { outputs: 3 }));

  test('with position ids', () =>
    checkOp(EMBED, [ids(10), null, words, positions, null, scale, bias, null, ids(6, [1, 5])], {}, { outputs: 2 }));

  test('refuses an id outside its table', () =>
    expect(run(EMBED, [tensorOf([-1], [1, 1], 'int32'), null, words, positions, null, scale, bias])).rejects.toThrow(
      /id -1 is outside the 11 rows/,
    ));
});

test.each([
  ['LayerNormalization', [[2, 4], [3]], {}, /\[3\].*\[2, 4\]/],
  [SKIP, [[1, 2, 4], [1, 2, 4], [5]], {}, /\[5\].*\[4\]/],
  ['GroupNormalization', [[1, 6, 2], [6], [6]], { num_groups: 4 }, /6 channels/],
  ['InstanceNormalization', [[1, 3, 2], [3], [2]], {}, /\[2\].*\[3\]/],
  ['LpNormalization', [[3]], { p: 3 }, /p must be 1 or 2/],
  ['LRN', [[1, 2, 3, 3]], { size: 0 }, /size must be positive/],
])('%s refuses %j', (op, shapes, attrs, message) => expect(run(op, tensors(shapes), attrs)).rejects.toThrow(message));

describe('a stash_type of 0 is the default', () => {
  test.each([
    ['LayerNormalization', [[3, 5], [5], [5]], {}, 3],
    ['RMSNormalization', [[3, 5], [5]], {}, 1],
    ['SimplifiedLayerNormalization', [[3, 5], [5]], {}, 2],
    ['GroupNormalization', [[2, 4, 3], [4], [4]], { num_groups: 2 }, 1],
  ])('%s', async (op, shapes, attrs, outputs) => {
    const inputs = tensors(shapes);
    const { bytes, feeds } = operatorModel(op, inputs, { ...attrs, stash_type: 0 }, { outputs });
    expectClose(Object.values(await runWeft(bytes, feeds)), await checkOp(op, inputs, attrs, { outputs }));
  });

  test('Range', async () => {
    const bounds = [1, 2, 0.25].map((value) => tensorOf([value], []));
    expectClose(await run('Range', bounds, { stash_type: 0 }, { opset: 27 }), tensorOf([1, 1.25, 1.5, 1.75]));
  });
});

describe('QEmbedLayerNormalization', () => {
  const QUANTIZED = 'com.microsoft.QEmbedLayerNormalization';

  function operands({ segments, mask }) {
    const ids = (max) => random.tensor([2, 5], 'int32', { min: 0, max });
    const tables = [[11, 13], [6, 13], segments && [2, 13], [13], [13]];
    const forTables = (make) => tables.map((shape) => (shape ? make(shape) : null));
    return [
      ids(10),
      segments ? ids(1) : null,
      ...forTables((shape) => random.tensor(shape, 'uint8')),
      mask ? tensorOf([1, 1, 1, 0, 0, 1, 1, 1, 1, 1], [2, 5], 'int32') : null,
      ...forTables(() => random.tensor([], 'float32', { min: 0.005, max: 0.02 })),
      ...forTables(() => random.tensor([], 'uint8')),
    ];
  }

  test.each([
    [{ segments: true, mask: true }, {}],
    [{ segments: false, mask: false }, { epsilon: 0.25 }],
  ])('%j %j', async (options, attrs) => {
    const inputs = operands(options);
    const expected = await checkOp(QUANTIZED, inputs, attrs, { outputs: 2, constants: [2, 3, 5, 6] });
    // Moving the levels and the zero points alike changes no value.
    const signed = inputs.map((input) => {
      if (input?.dtype !== 'uint8') return input;
      return { ...input, dtype: 'int8', data: Int8Array.from(input.data, (level) => level - 128) };
    });
    const { bytes, feeds } = operatorModel(QUANTIZED, signed, attrs, { outputs: 2 });
    expectClose(Object.values(await runWeft(bytes, feeds)), expected);
  });

  test.each([
    [0, tensorOf([0, 1, 2, 3, -1, 0, 0, 0, 0, 0], [2, 5], 'int32'), /id -1 is outside/],
    [10, null, /input 4 needs a scale/],
    [8, tensorOf([1, 2]), /input 8/],
  ])('refuses a bad input %i', (index, input, message) =>
    expect(run(QUANTIZED, operands({ segments: true }).with(index, input), {})).rejects.toThrow(message),
  );
});

test('calls that are computed from an expansion do not share one that does not fit', async () => {
  // More kinds of call than the engine keeps expansions for, twice over.
  for (let round = 0; round < 2; round++) {
    for (let length = 1; length <= 10; length++) {
      for (const attributes of [{ p: 1 }, { p: 2 }, { p: 1, axis: 0 }, { p: 2, axis: 0 }]) {
        await checkOp('LpNormalization', [random.tensor([3, length])], attributes);
      }
    }
  }
});
