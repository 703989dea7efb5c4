// Each old version of an operator keeps its own meaning.
import { expectClose } from '../support/compare.js';
import { float, floats, graph, model, node, operatorModel, tensorOf } from '../support/onnx.js';
import { checkModel, checkOp, runNative, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { convert, expectRefusal } from './support.js';

const random = rng(4);
const r = (...shape) => random.tensor(shape);
const positive = (...shape) => random.tensor(shape, 'float32', { min: 0.5, max: 2 });
const int64 = (values, shape) => tensorOf(values, shape, 'int64');
const none = tensorOf([], [0]);
const statistics = (...shape) => [r(...shape), r(...shape), r(...shape), positive(...shape)];

const REDUCTIONS = ['L1', 'L2', 'LogSum', 'LogSumExp', 'Max', 'Mean', 'Min', 'Prod', 'Sum', 'SumSquare'];
const TF_NEAREST = { coordinate_transformation_mode: 'tf_half_pixel_for_nn' };

// [operator, opset, inputs, attributes, options]
const KNOWN_TO_ONNXRUNTIME = [
  ...['Softmax', 'LogSoftmax', 'Hardmax'].flatMap((op) =>
    [undefined, 0, 2, 3, -1, -2].map((axis) => [op, 11, [r(2, 3, 4, 5)], { axis }]),
  ),
  ['Softmax', 7, [r(3, 4)], {}],
  ['Softmax', 12, [r(2, 0, 3)], { axis: 1 }],
  ...REDUCTIONS.flatMap((name) => [
    [`Reduce${name}`, name === 'Sum' ? 12 : 17, [positive(2, 3, 4)], { axes: [0, -1], keepdims: 0 }],
    [`Reduce${name}`, 7, [positive(2, 3)], {}],
  ]),
  ['Squeeze', 11, [r(1, 3, 1)], { axes: [-1] }],
  ['Squeeze', 7, [r(1, 3, 1)], {}],
  ['Unsqueeze', 12, [r(2, 3)], { axes: [3, 0] }],
  ['TopK', 9, [r(3, 5)], { k: 2, axis: 0 }, { outputs: 2 }],
  ['Clip', 6, [r(9)], { min: float(-0.2), max: float(0.3) }],
  ['Clip', 10, [r(9)], { max: float(0) }],
  ['Pad', 2, [r(2, 3)], { pads: [1, 0, 0, 2], value: float(7) }],
  ['Pad', 10, [random.tensor([3, 4], 'float64')], { pads: [1, 2, 0, -1], mode: 'reflect' }],
  ['Slice', 9, [r(4, 5)], { starts: [1, -3], ends: [2n ** 63n - 1n, -1] }],
  ['Slice', 9, [r(4, 5)], { starts: [1], ends: [3], axes: [1] }],
  ['Split', 11, [r(2, 6)], { axis: -1, split: [1, 5] }, { outputs: 2 }],
  ['Split', 7, [r(6, 2)], {}, { outputs: 3 }],
  ['Split', 13, [r(6, 2)], {}, { outputs: 2 }],
  ['Split', 13, [r(6, 2), int64([2, 4])], {}, { outputs: 2 }],
  ['Dropout', 7, [r(5)], { ratio: 0.3 }],
  ['Dropout', 11, [r(5)], { ratio: 0.3 }],
  ['BatchNormalization', 7, [r(2, 3, 4), ...statistics(3)], { spatial: 1, momentum: 0.8 }],
  ['BatchNormalization', 7, [r(2, 3, 4), ...statistics(3, 4)], { spatial: 0 }],
  ['BatchNormalization', 8, [r(2, 3, 4), ...statistics(3, 4)], { spatial: 0 }, { constants: [1, 2, 3, 4] }],
  ['Scatter', 9, [r(3, 3), int64([1, 0, 2], [1, 3]), r(1, 3)], { axis: 0 }],
  ...['nearest', 'linear'].flatMap((mode) => [
    ['Upsample', 7, [r(1, 2, 3, 4)], { mode, scales: floats([1, 1, 2, 1.5]) }],
    ['Upsample', 9, [r(1, 2, 3, 4), tensorOf([1, 1, 2.5, 3])], { mode }],
    ...[[], [1]].flatMap((constants) => [
      ['Resize', 10, [r(1, 2, 5, 7), tensorOf([1, 1, 2, 1.7])], { mode }, { constants }],
      ['Resize', 10, [r(1, 2, 5, 7), tensorOf([1, 1, 1.7, 0.6])], { mode }, { constants }],
    ]),
  ]),
  ['Resize', 11, [r(1, 1, 4, 5), none, none, int64([1, 1, 7, 3])], { mode: 'linear' }, { constants: [1, 2] }],
  ['Resize', 11, [r(1, 1, 4, 5), none, none, int64([1, 1, 7, 3])], {}],
  ...['floor', 'round_prefer_floor', 'ceil'].map((rounding) => [
    'Resize',
    11,
    [r(1, 1, 4, 6), none, tensorOf([1, 1, 2, 0.5])],
    { ...TF_NEAREST, nearest_mode: rounding },
  ]),
  ...[undefined, 'bilinear', 'bicubic', 'nearest'].map((mode) => [
    'GridSample',
    16,
    [r(1, 2, 4, 5), r(1, 3, 3, 2)],
    { mode },
  ]),
  ['RoiAlign', 10, [r(1, 2, 6, 6), tensorOf([0.5, 1, 4, 5], [1, 4]), int64([0])], { output_height: 2 }],
  ['DFT', 17, [r(2, 4, 3, 1)], {}],
  ['DFT', 19, [r(2, 4, 3, 2), int64([5], [])], { axis: 2 }],
  ['ImageScaler', 7, [r(1, 3, 2, 2)], { scale: 0.5, bias: floats([1, 2, 3]) }],
  ['Affine', 7, [r(4)], { alpha: 0.5, beta: 1.5 }],
  ['DynamicSlice', 9, [r(4, 3), int64([1]), int64([3])], {}],
  ...[tensorOf(['b', 'z', 'a'], [3], 'string'), int64([1, 5, 0])].map((input) => [
    'ai.onnx.ml.LabelEncoder',
    { '': 9, 'ai.onnx.ml': 1 },
    [input],
    { classes_strings: ['a', 'b'], default_int64: -7, default_string: '?' },
  ]),
];

test.each(KNOWN_TO_ONNXRUNTIME.map(([op, opset, ...rest]) => [op, opset, rest]))(
  '%s in opset %j is as in onnxruntime (%#)',
  (op, opset, [inputs, attributes, options]) => checkOp(op, inputs, attributes, { opset, ...options }),
);

const reshaped = (tensor, shape) => ({ ...tensor, shape });
const [x, b3, b34, channels] = [positive(2, 3, 4, 3), positive(3), positive(3, 4), statistics(3)];
const [m23, m34, signed] = [r(2, 3), r(3, 4), r(2, 3, 4, 3)];

// onnxruntime has no kernel for these, so each goes with a node of a newer opset that the specification makes equal.
const EQUIVALENTS = [
  ...['Add', 'Sub', 'Mul', 'Div', 'Pow', 'Greater', 'Less'].flatMap((op) => [
    [op, 6, [x, b3], { broadcast: 1, axis: 1 }, [op, [x, reshaped(b3, [3, 1, 1])]]],
    [op, 6, [x, b34], { broadcast: 1, axis: 1 }, [op, [x, reshaped(b34, [3, 4, 1])]]],
    [op, 6, [x, b3], { broadcast: 1 }, [op, [x, b3]]],
  ]),
  ['PRelu', 6, [signed, b3], {}, ['PRelu', [signed, reshaped(b3, [3, 1, 1])]]],
  ['Gemm', 6, [m23, m34, tensorOf([1, 2, 3, 4])], { broadcast: 1 }, ['Gemm', [m23, m34, tensorOf([1, 2, 3, 4])]]],
  ['Relu', 1, [m23], { consumed_inputs: [0] }, ['Relu', [m23]]],
  ['Selu', 1, [m23], {}, ['Selu', [m23], { alpha: 1.6732, gamma: 1.0507 }]],
  ['Cast', 1, [m23], { to: 'DOUBLE' }, ['Cast', [m23], { to: 11 }]],
  ['Concat', 1, [m23, m23], {}, ['Concat', [m23, m23], { axis: 1 }]],
  ['Reshape', 1, [m34], { shape: [0, 2, -1] }, ['Reshape', [m34, int64([0, 2, -1])]]],
  ['Pad', 1, [m23], { paddings: [1, 0, 0, 2] }, ['Pad', [m23, int64([1, 0, 0, 2])]]],
  ['Tile', 1, [m23, tensorOf([2], []), tensorOf([1], [])], {}, ['Tile', [m23, int64([1, 2])]]],
  ['GlobalLpPool', 1, [x], { p: float(3) }, ['GlobalLpPool', [x], { p: 3 }]],
  ['Dropout', 6, [m23], { is_test: 1, ratio: 0.5 }, ['Identity', [m23]]],
  ['BatchNormalization', 6, [x, ...channels], { is_test: 1 }, ['BatchNormalization', [x, ...channels]]],
  [
    'Upsample',
    1,
    [x],
    { height_scale: float(2), width_scale: float(3) },
    [
      'Resize',
      [x, null, tensorOf([1, 1, 2, 3])],
      { coordinate_transformation_mode: 'asymmetric', nearest_mode: 'floor' },
    ],
  ],
  [
    'OneHot',
    9,
    [int64([1, -1]), int64([3], []), tensorOf([0, 1])],
    {},
    ['OneHot', [int64([1, 3]), int64([3], []), tensorOf([0, 1])]],
  ],
  [
    'GroupNormalization',
    18,
    [reshaped(x, [2, 6, 6]), tensorOf([2, 3]), tensorOf([-1, 1])],
    { num_groups: 2 },
    [
      'GroupNormalization',
      [reshaped(x, [2, 6, 6]), tensorOf([2, 2, 2, 3, 3, 3]), tensorOf([-1, -1, -1, 1, 1, 1])],
      { num_groups: 2 },
    ],
  ],
];

test.each(EQUIVALENTS.map(([op, opset, ...rest]) => [op, opset, rest]))(
  '%s in opset %i is as the specification says (%#)',
  async (op, opset, [inputs, attributes, [newOp, newInputs, newAttributes]]) => {
    const newer = operatorModel(newOp, newInputs, newAttributes, { opset: 21 });
    const expected = await runNative(newer.bytes, newer.feeds);
    for (const constants of [[], [1]]) {
      const { bytes, feeds } = operatorModel(op, inputs, attributes, { opset, constants });
      for (const optimize of [false, true]) expectClose(await runWeft(bytes, feeds, { optimize }), expected);
    }
  },
);

test('the mask of Dropout has the type of the data before opset 10', async () => {
  const { bytes, feeds } = operatorModel('Dropout', [r(3)], {}, { opset: 7, outputs: 2 });
  expectClose((await runWeft(bytes, feeds)).y1, tensorOf([1, 1, 1]));
});

test('BatchNormalization trains before opset 14 if it has statistics as outputs', async () => {
  const inputs = [tensorOf([1, 3], [2, 1]), ...[1, 0, 10, 20].map((value) => tensorOf([value]))];
  const attributes = { momentum: 0.5, epsilon: float(0) };
  const { bytes, feeds } = operatorModel('BatchNormalization', inputs, attributes, { opset: 9, outputs: 5 });
  const [y1, y2, y3, y4] = [6, 10.5, 2, 1].map((value) => tensorOf([value]));
  expectClose(await runWeft(bytes, feeds), { y0: tensorOf([-1, 1], [2, 1]), y1, y2, y3, y4 });
});

test.each([
  [[0], false],
  [[1], false],
  [[0], true],
  [[1], true],
])('Scan in opset 8 has a batch axis (directions %j, lengths %s)', (directions, hasLengths) => {
  const row = { dtype: 'float32', shape: [2] };
  const body = graph({
    nodes: [node('Add', ['sum', 'item'], ['next']), node('Mul', ['next', 'factor'], ['scaled'])],
    inputs: { sum: row, item: row },
    outputs: { next: row, scaled: row },
  });
  const feeds = { start: r(3, 2), items: r(3, 4, 2), factor: r(2), ...(hasLengths && { lengths: int64([4, 1, 3]) }) };
  const inputs = [hasLengths ? 'lengths' : '', 'start', 'items'];
  const nodes = [node('Scan', inputs, ['total', 'all'], { body, directions, num_scan_inputs: 1 })];
  return checkModel(model({ nodes, inputs: feeds, outputs: ['total', 'all'], opset: 8 }), feeds);
});

test('an old Softmax over the last axis costs no more than a new one', async () => {
  const inputs = { x: { dtype: 'float32', shape: ['batch', null, 5] } };
  const bytes = model({ nodes: [node('Softmax', 'x', 'y', { axis: 2 })], inputs, outputs: ['y'], opset: 11 });
  const { nodes } = JSON.parse(Buffer.from(await convert(bytes, 'json')));
  expect(nodes.map(({ op }) => op)).toEqual(['Softmax']);
});

test('an attribute of another version is refused', async () => {
  const unsqueeze = (attributes, opset) => operatorModel('Unsqueeze', [r(2)], attributes, { opset }).bytes;
  await expectRefusal(unsqueeze({}, 11), 'invalid-model', /Unsqueeze.*"axes" is missing/);
  await expectRefusal(operatorModel('ReduceSum', [r(2)], { axes: [0] }, { opset: 13 }).bytes, 'unsupported', /axes/);
});
