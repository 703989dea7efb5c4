import { checkInfiniteFilter } from '../structured/infinite-filter.js';
import { expectClose } from '../support/compare.js';
import { model, node, operatorModel, tensorOf, valuesOf } from '../support/onnx.js';
import { checkModel, checkOp, inContext, runNative, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

const random = rng(1);
const WEIGHTS = { constants: [1, 2] };
const tensors = (shapes, dtype) => shapes.map((shape) => shape && random.tensor(shape, dtype));
const retyped = (tensor, dtype) => tensor && tensorOf(Array.from(valuesOf(tensor)), tensor.shape, dtype);

async function run(op, inputs, attributes, options, load) {
  const { bytes, feeds } = operatorModel(op, inputs, attributes, options);
  return (await runWeft(bytes, feeds, load)).y0;
}

/** onnxruntime's float32 result is the oracle for the other types too. */
async function check(op, shapes, attributes, { dtype = 'float32', constants = [1, 2], opset } = {}) {
  const inputs = tensors(shapes, dtype);
  if (dtype === 'float32') return checkOp(op, inputs, attributes, { constants, opset, atol: 1e-4 });
  const { bytes, feeds } = operatorModel(
    op,
    inputs.map((input) => retyped(input, 'float32')),
    attributes,
    { opset },
  );
  const expected = retyped((await runNative(bytes, feeds)).y0, dtype);
  return inContext(`${dtype} ${op} ${JSON.stringify([shapes, attributes])}`, async () =>
    expectClose(await run(op, inputs, attributes, { constants, opset }), expected, {
      atol: 1e-4,
      rtol: dtype === 'float16' ? 2e-3 : 1e-4,
    }),
  );
}

function randomCase(
  op,
  rank,
  {
    group = random.pick([1, 1, 2, 3]),
    inputs = random.pick([1, 2, 3, 5, 8]),
    outputs = random.pick([1, 2, 4, 7, 13]),
  } = {},
) {
  const each = (make) => Array.from({ length: rank }, (_, axis) => make(axis));
  const transposed = op === 'ConvTranspose';
  const autoPad = random.pick(['NOTSET', 'NOTSET', 'NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER']);
  const same = autoPad.startsWith('SAME');
  const kernel = each(() => random.pick(rank === 3 ? [1, 2, 3] : [1, 2, 3, 3, 5]));
  // With SAME, onnxruntime has no dilations, and departs from the specification where the stride passes the filter.
  const dilations = each(() => (same ? 1 : random.pick([1, 1, 2, 3])));
  const strides = each((axis) => Math.min(random.pick([1, 1, 2, 3]), same ? kernel[axis] : 3));
  const extents = each((axis) => (kernel[axis] - 1) * dilations[axis] + 1);
  const sizes = each((axis) => (transposed ? random.int(1, 5) : extents[axis] + random.int(0, rank === 3 ? 3 : 9)));
  const attributes = { group, strides, dilations, auto_pad: autoPad };
  const pads = () => each((axis) => random.int(0, transposed ? (extents[axis] - 1) >> 1 : 3));
  if (autoPad === 'NOTSET') attributes.pads = [...pads(), ...pads()];
  if (transposed && !same) attributes.output_padding = each((axis) => random.int(0, strides[axis] - 1));
  const weights = transposed ? [group * inputs, outputs] : [group * outputs, inputs];
  const bias = random.bool() ? [group * outputs] : null;
  return [op, [[random.pick([1, 1, 2]), group * inputs, ...sizes], [...weights, ...kernel], bias], attributes];
}

describe.each(['Conv', 'ConvTranspose'])('%s', (op) => {
  test.each([1, 2, 3])('in %i dimensions', async (rank) => {
    for (let i = 0; i < 40; i++) await check(...randomCase(op, rank), { constants: i % 4 ? [1, 2] : [] });
  });

  test('with a filter for each channel', async () => {
    for (let i = 0; i < 50; i++) {
      const channels = {
        group: random.pick([1, 3, 4, 7, 8, 16, 19, 36]),
        inputs: 1,
        outputs: random.pick([1, 1, 1, 2]),
      };
      await check(...randomCase(op, random.pick([1, 2, 2, 2, 3]), channels));
    }
  });

  test('with sums longer than a block', async () => {
    for (const inputs of [43, 131, 400]) await check(...randomCase(op, 2, { group: 1, inputs, outputs: 13 }));
  });

  test.each(['float16', 'float64'])('of %s', async (dtype) => {
    for (let i = 0; i < 20; i++) await check(...randomCase(op, random.int(1, 3)), { dtype });
  });

  test('of float64 keeps its precision', async () => {
    const y = await run(op, [tensorOf([1 + 2 ** -40], [1, 1, 1], 'float64'), tensorOf([3], [1, 1, 1], 'float64')]);
    expect(y.data[0]).toBe(3 + 3 * 2 ** -40);
  });

  test.each([true, false])('of empty tensors (optimize: %s)', async (optimize) => {
    const weights = (outputs, inputs) => random.tensor(op === 'Conv' ? [outputs, inputs, 1] : [inputs, outputs, 1]);
    const of = (shape, w, bias) => run(op, [random.tensor(shape), w, bias], {}, WEIGHTS, { optimize });
    expect((await of([0, 2, 5], weights(3, 2))).shape).toEqual([0, 3, 5]);
    expect((await of([1, 2, 5], weights(0, 2))).shape).toEqual([1, 0, 5]);
    expect((await of([1, 2, 0], weights(3, 2))).shape).toEqual([1, 3, 0]);
    expect(await of([1, 0, 2], weights(2, 0), tensorOf([3, 4]))).toEqual(tensorOf([3, 3, 4, 4], [1, 2, 2]));
  });
});

describe('Conv', () => {
  test.each([1, 2, 3])('to %i channels, from many', async (outputs) => {
    for (const [channels, size] of [
      [6, 3],
      [17, 1],
      [7, 7],
      [32, 9],
      [201, 3],
    ]) {
      const shapes = [[2, channels, 9, 10], [outputs, channels, size, size], [outputs]];
      await checkOp('Conv', tensors(shapes), { pads: [1, 2, 0, 1] }, { ...WEIGHTS, scale: 1e-5 });
    }
  });

  test.each([
    [3, 1, 1],
    [3, 2, 1],
    [3, 1, 0],
    [5, 1, 2],
    [5, 2, 2],
    [7, 1, 3],
  ])('depthwise, with size %i, stride %i and padding %i', async (size, stride, pad) => {
    for (const [channels, height, width] of [
      [4, 1, 1],
      [8, 2, 3],
      [19, 7, 7],
      [32, 14, 9],
      [5, 3, 31],
    ]) {
      const shapes = [
        [2, channels, height + size - 1 - 2 * pad, width + size - 1 - 2 * pad],
        [channels, 1, size, size],
        [channels],
      ];
      await check('Conv', shapes, { group: channels, strides: [stride, stride], pads: [pad, pad, pad, pad] });
    }
  });

  test.each([
    [[1, 16, 1, 1], 16, [1, 1, 1, 1]],
    [[1, 16, 3, 3], 20, [0, 0, 0, 0]],
    [[2, 20, 7, 5], 28, [1, 1, 1, 1]],
    [[3, 32, 8, 8], 16, [1, 1, 1, 1]],
    [[1, 24, 13, 2], 36, [0, 2, 3, 1]],
    [[1, 16, 5, 6], 16, [7, 0, 0, 9]],
    [[1, 16, 41, 67], 16, [1, 1, 1, 1]],
    [[1, 400, 6, 5], 16, [1, 1, 1, 1]],
    [[2, 388, 5, 4], 340, [1, 0, 1, 1]],
    [[1, 17, 6, 6], 16, [1, 1, 1, 1]],
  ])("at the sizes of Winograd's algorithm: %j to %i channels, pads %j", (x, outputs, pads) =>
    checkOp('Conv', tensors([x, [outputs, x[1], 3, 3], [outputs]]), { pads }, { ...WEIGHTS, scale: 2e-5 }),
  );

  test.each([
    [[1, 16, 64], [16, 3], { pads: [1, 1] }],
    [[1, 16, 63], [16, 3], { pads: [1, 1] }],
    [[2, 20, 301], [28, 5], { pads: [4, 0], dilations: [2] }],
    [[1, 32, 1013], [16, 7], { pads: [36, 36], dilations: [12] }],
    [[3, 16, 97], [36, 11], {}],
    [[1, 16, 5], [16, 6], { pads: [70, 3] }],
    [[1, 128, 131], [128, 16], { auto_pad: 'SAME_UPPER' }],
    [[2, 16, 3, 70], [20, 1, 7], { pads: [0, 3, 0, 3] }],
    [[1, 16, 2, 70], [20, 1, 3], { pads: [1, 1, 0, 1] }],
  ])("along lines, at the sizes of Winograd's algorithm: %j by %j, %j", (x, [outputs, ...kernel], attributes) =>
    checkOp('Conv', tensors([x, [outputs, x[1], ...kernel], [outputs]]), attributes, { ...WEIGHTS, scale: 2e-5 }),
  );

  test('a NaN reaches only the outputs that see it', async () => {
    const inputs = tensors([
      [1, 16, 12, 12],
      [16, 16, 3, 3],
    ]);
    inputs[0].data[5 * 12 + 5] = Number.NaN;
    const spread = async (load) =>
      (await run('Conv', inputs, { pads: [1, 1, 1, 1] }, WEIGHTS, load)).data.filter(Number.isNaN).length / 16;
    expect(await spread({ optimize: false })).toBe(9);
    expect(await spread({})).toBe(9);
  });

  test('with SAME and dilations pads for the dilated filter', async () => {
    const inputs = tensors([
      [1, 2, 9],
      [3, 2, 4],
    ]);
    const [padded] = await checkOp('Conv', inputs, { dilations: [3], pads: [5, 4] });
    expectClose(await run('Conv', inputs, { dilations: [3], auto_pad: 'SAME_LOWER' }), padded);
  });
});

describe('ConvTranspose', () => {
  test("with a pad of -1, as in tf2onnx's VALID conv2d_transpose, ends in the bias", async () => {
    const inputs = [tensorOf([1, 2, 3], [1, 1, 1, 3]), tensorOf([1, 10, 100], [1, 1, 1, 3]), tensorOf([0.5])];
    const y = await run('ConvTranspose', inputs, { strides: [1, 2], pads: [0, 0, 0, -1] }, WEIGHTS);
    expectClose(y, tensorOf([1.5, 10.5, 102.5, 20.5, 203.5, 30.5, 300.5, 0.5], [1, 1, 1, 8]));
  });

  test.each([
    ['constant', ['w']],
    ['fed', []],
  ])('keeps a %s weight that is not finite from the outputs that it does not reach', (_, constants) =>
    checkInfiniteFilter(constants),
  );

  test('with negative pads on any side', async () => {
    const own = rng(2);
    const list = (length, min, max) => Array.from({ length }, () => own.int(min, max));
    for (let i = 0; i < 30; i++) {
      const [rank, group] = [own.int(1, 3), own.int(1, 2)];
      const x = own.tensor([2, 2 * group, ...list(rank, 3, 5)]);
      const initializers = { w: own.tensor([2 * group, 5, ...list(rank, 1, 4)]), b: own.tensor([5 * group]) };
      const attributes = { group, strides: list(rank, 1, 3), dilations: list(rank, 1, 2), pads: list(2 * rank, -4, 1) };
      // onnxruntime computes these, but ONNX's shape inference objects to them if it has a shape to work on.
      const nodes = [node('ConvTranspose', ['x', 'w', 'b'], ['y'], attributes)];
      const bytes = model({ nodes, inputs: { x: { dtype: 'float32' } }, outputs: ['y'], initializers });
      const { y } = await checkModel(bytes, { x }, { atol: 1e-4 });
      for (const dtype of ['float32', 'float64']) {
        const inputs = [x, initializers.w, initializers.b].map((input) => retyped(input, dtype));
        expectClose(await run('ConvTranspose', inputs, attributes, WEIGHTS), retyped(y, dtype), { atol: 1e-4 });
      }
    }
  });

  test('with groups, strides, pads and output_padding', async () => {
    const [y] = await check(
      'ConvTranspose',
      [
        [1, 4, 5],
        [4, 1, 3],
      ],
      { group: 4, strides: [2], pads: [1, 1], output_padding: [1] },
    );
    expect(y.shape).toEqual([1, 4, 10]);
  });

  test.each(['NOTSET', 'SAME_UPPER', 'SAME_LOWER'])('with output_shape and %s', async (autoPad) => {
    for (const shape of [
      [9, 13],
      [8, 12],
      [6, 11],
      [10, 14],
    ]) {
      await check('ConvTranspose', [[1, 3, 4, 4], [3, 2, 3, 4], [2]], {
        strides: [2, 3],
        output_shape: shape,
        auto_pad: autoPad,
      });
    }
  });
});

describe('DeformConv', () => {
  test.each(['float32', 'float16', 'float64'])('of %s', async (dtype) => {
    for (let i = 0; i < 10; i++) {
      const [group, offsetGroup, batch, kernel] = [
        random.int(1, 2),
        random.int(1, 3),
        random.int(1, 2),
        [random.int(1, 3), 2],
      ];
      const attributes = { group, offset_group: offsetGroup, strides: [1, 2], dilations: [1, 2], pads: [1, 0, 0, 1] };
      const output = [7 - kernel[0], 3];
      const taps = offsetGroup * kernel[0] * kernel[1];
      const shapes = [
        [batch, 6, 5, 6],
        [4, 6 / group, ...kernel],
        [batch, 2 * taps, ...output],
        random.bool() ? [4] : null,
      ];
      if (random.bool()) shapes.push([batch, taps, ...output]);
      await check('DeformConv', shapes, attributes, { dtype, constants: [1] });
    }
  });

  test.each([[[7]], [[4, 3, 5]]])('of an image of %j with no offsets is Conv', async (sizes) => {
    const inputs = tensors([
      [1, 2, ...sizes],
      [3, 2, ...sizes.map(() => 2)],
    ]);
    const [y] = await checkOp('Conv', inputs);
    const offsets = random.tensor([1, sizes.length * 2 ** sizes.length, ...y.shape.slice(2)], 'float32', {
      min: 0,
      max: 0,
    });
    expectClose(await run('DeformConv', [...inputs, offsets]), y);
  });

  test('reads zeros at offsets far outside', async () => {
    const offsets = tensorOf([1e30, -1e30, Number.POSITIVE_INFINITY], [1, 1, 3]);
    expect(await run('DeformConv', [tensorOf([1, 2, 3], [1, 1, 3]), tensorOf([1], [1, 1, 1]), offsets])).toEqual(
      tensorOf([0, 0, 0], [1, 1, 3]),
    );
  });
});

test.each([
  [
    'Conv',
    [
      [1, 32, 23, 29],
      [48, 32, 3, 3],
    ],
    { pads: [1, 1, 1, 1] },
  ],
  [
    'Conv',
    [
      [1, 3, 61, 67],
      [24, 3, 7, 7],
    ],
    { strides: [2, 2] },
  ],
  [
    'Conv',
    [
      [1, 400, 7, 7],
      [100, 400, 1, 1],
    ],
    {},
  ],
  [
    'Conv',
    [
      [2, 67, 31, 31],
      [67, 1, 3, 3],
    ],
    { group: 67, pads: [1, 1, 1, 1] },
  ],
  [
    'Conv',
    [
      [1, 32, 19, 19],
      [32, 8, 3, 3],
    ],
    { group: 4 },
  ],
  [
    'ConvTranspose',
    [
      [1, 32, 300],
      [32, 16, 8],
    ],
    { strides: [4] },
  ],
])('%s of %j has the same bits on any number of threads', async (op, shapes, attributes) => {
  const inputs = tensors(shapes);
  const [expected] = await checkOp(op, inputs, attributes, { ...WEIGHTS, scale: 2e-5, load: { threads: 1 } });
  for (const threads of [2, 3])
    expectClose(await run(op, inputs, attributes, WEIGHTS, { threads }), expected, { rtol: 0, atol: 0 });
});

test.each([
  [
    'Conv',
    [
      [1, 3, 5],
      [2, 4, 3],
    ],
    {},
    /3 channels: expected 4/,
  ],
  [
    'Conv',
    [
      [1, 3, 5],
      [2, 3, 3, 3],
    ],
    {},
    /equal ranks/,
  ],
  [
    'Conv',
    [
      [1, 4, 5],
      [3, 2, 3],
    ],
    { group: 2 },
    /group is 2/,
  ],
  [
    'Conv',
    [
      [1, 1, 5],
      [1, 1, 3],
    ],
    { group: 0 },
    /group is 0/,
  ],
  ['Conv', [[1, 1, 5], [2, 1, 3], [3]], {}, /\[3\]/],
  [
    'Conv',
    [
      [1, 1, 2],
      [1, 1, 3],
    ],
    {},
    /does not fit/,
  ],
  [
    'Conv',
    [
      [1, 1, 5],
      [1, 1, 0],
    ],
    {},
    /at least one tap/,
  ],
  [
    'Conv',
    [
      [1, 1, 5],
      [1, 1, 3],
    ],
    { strides: [0] },
    /strides/,
  ],
  [
    'Conv',
    [
      [1, 1, 5],
      [1, 1, 3],
    ],
    { pads: [1] },
    /pads/,
  ],
  [
    'Conv',
    [
      [1, 1, 5],
      [1, 1, 3],
    ],
    { kernel_shape: [2] },
    /kernel_shape/,
  ],
  [
    'Conv',
    [
      [1, 1, 5],
      [1, 1, 3],
    ],
    { auto_pad: 'SAME' },
    /auto_pad/,
  ],
  [
    'Conv',
    [
      [1, 1, 5, 5],
      [1, 1, 3, 3],
    ],
    { pads: Array(4).fill(2 ** 20) },
    /limit/,
  ],
  [
    'ConvTranspose',
    [
      [1, 1, 2],
      [1, 1, 2],
    ],
    { pads: [3, 3] },
    /pads/,
  ],
  [
    'ConvTranspose',
    [
      [1, 1, 2],
      [1, 1, 2],
    ],
    { pads: [2, 2] },
    /pads/,
  ],
  [
    'ConvTranspose',
    [
      [1, 1, 2],
      [1, 1, 2],
    ],
    { output_shape: [1, 2] },
    /output_shape/,
  ],
  [
    'ConvTranspose',
    [
      [1, 1, 9],
      [1, 1, 2],
    ],
    { strides: [2 ** 30] },
    /limit/,
  ],
  [
    'DeformConv',
    [
      [1, 1, 3, 3],
      [1, 1, 2, 2],
      [1, 4, 2, 2],
    ],
    {},
    /\[1, 8, 2, 2\]/,
  ],
])('%s of %j with %j is refused', (op, shapes, attributes, message) =>
  expect(run(op, tensors(shapes), attributes, { constants: [1] })).rejects.toThrow(message),
);
