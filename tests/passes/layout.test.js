// Channels-last layout: what follows it from one convolution to the next, and what does not.
import { expectClose } from '../support/compare.js';
import { tensorOf } from '../support/onnx.js';
import { checkModel, inContext, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { build, named, op, optimized } from './expressions.js';

const { Add, Concat, Conv, ConvTranspose, MaxPool, Mul, Pad, ReduceMean, Relu, Resize, Slice, Softmax, Split } = op;
const random = rng(1);
const weight = (...shape) => random.tensor(shape);
const positive = (...shape) => random.tensor(shape, 'float32', { min: 0.5, max: 2 });
const first = () => Relu(Conv('x', weight(4, 3, 1, 1), weight(4)));
const IMAGE = { x: [2, 3, 5, 6] };

const transposes = async (...args) => (await optimized(...args)).filter((type) => type === 'Transpose').length;
const batchNorm = (x, channels) =>
  op.BatchNormalization(x, weight(channels), weight(channels), weight(channels), positive(channels));

const shuffle = (x, split, perm = [0, 2, 1, 3, 4]) =>
  op.Reshape(op.Transpose(op.Reshape(x, split), { perm }), op.Shape(x));

function groupNorm(x, groups, channels, { one = 1, scale = [channels, 1, 1] } = {}) {
  const [ones, zeros] = [one, 0].map((value) => tensorOf(Array(groups).fill(value)));
  const normalized = op.InstanceNormalization(op.Reshape(x, [0, groups, -1]), ones, zeros, { epsilon: 0.01 });
  return Add(Mul(op.Reshape(normalized, op.Shape(x)), weight(...scale)), weight(1, channels, 1, 1));
}

/** How many Transposes remain around `between`, which turns 4 channels into `channels`. One at each end is the least. */
const around = (between, channels = 4, inputs = {}, options = {}) =>
  transposes(Conv(between(first()), weight(3, channels, 1, 1)), { ...IMAGE, ...inputs }, { scale: 2e-5, ...options });

test.each([
  ['the rows', (a) => op.LayerNormalization(a, weight(1), { axis: 3, epsilon: 0.01 })],
  ['the whole image', (a) => op.LayerNormalization(a, weight(1), { axis: 1 })],
  [
    'each channel, with a scale for each pixel',
    (a) => op.LayerNormalization(a, weight(5, 6), { axis: 2, epsilon: 0.01 }),
  ],
])('the layout stops at a LayerNormalization of %s', async (_, between) => expect(await around(between)).toBe(4));

describe('the layout carries through', () => {
  const UNARY =
    'LeakyRelu Sigmoid Tanh HardSigmoid HardSwish Gelu Mish Elu Selu Celu Softplus Erf Exp Sqrt Abs Neg Sin Cos';
  test.each(UNARY.split(' '))('%s', async (type) => expect(await around(op[type])).toBe(2));

  test.each(['Add', 'Sub', 'Mul', 'Div', 'Min', 'Max', 'Sum', 'PRelu'])(
    '%s with a constant of any shape',
    async (type) => {
      for (const shape of [[], [6], [5, 1], [4, 1, 1], [1, 4, 5, 6], [2, 1, 1, 1]]) {
        expect(await around((a) => op.Tanh(op[type](a, positive(...shape))))).toBe(2);
        if (type !== 'PRelu') expect(await around((a) => op.Tanh(op[type](positive(...shape), op.Sigmoid(a))))).toBe(2);
      }
    },
  );

  test.each([
    ['MaxPool', (a) => MaxPool(a, { kernel_shape: [3, 2], strides: [2, 1], pads: [1, 0, 1, 1], ceil_mode: 1 })],
    ['AveragePool', (a) => op.AveragePool(a, { kernel_shape: [2, 3], pads: [1, 1, 0, 0], count_include_pad: 1 })],
    ['squeeze and excitation', (a) => Mul(a, op.Sigmoid(Conv(op.GlobalAveragePool(a), weight(4, 4, 1, 1))))],
    ['GlobalMaxPool', (a) => Add(op.GlobalMaxPool(a), a)],
    ['Pow and Log', (a) => op.Log(op.Pow(Add(a, 1), positive(4, 1, 1)))],
    ['Mean', (a) => op.Mean(a, op.Tanh(a), op.Neg(a))],
    ['Cast', (a) => op.Cast(op.Cast(a, { to: 11 }), { to: 1 })],
    ['a rare unary function', (a) => op.Softsign(op.Atan(a))],
    ['Sign', (a) => op.Sign(Add(a, 1))],
    ['Equal, Xor and Not', (a) => op.Where(op.Not(op.Xor(op.Equal(a, op.Neg(a)), op.IsNaN(a))), a, weight(4, 1, 6))],
    ['Mod', (a) => op.Mod(a, tensorOf([50, 60, 70, 80, 90, 100]), { fmod: 1 })],
    [
      'bitwise operators',
      (a) => {
        const bits = op.Cast(op.Sign(a), { to: 2 });
        const shifted = op.BitShift(bits, tensorOf([0, 1, 2, 3, 4, 5], [6], 'uint8'), { direction: 'LEFT' });
        return op.Cast(op.BitwiseXor(op.BitwiseNot(bits), shifted), { to: 1 });
      },
    ],
    ['Concat of channels', (a) => Concat(a, op.Neg(a), weight(2, 1, 5, 6), { axis: 1 }), 9],
    ['Concat of columns', (a) => Concat(weight(2, 4, 5, 1), a, { axis: -1 })],
    ['Split', (a) => named(['left', 'right'], Split(a, [1, 3], { axis: 1 })), 1],
    ['Split by its default axis', (a) => named(['top', 'bottom'], Split(a, { num_outputs: 2 }))],
    ['Softmax of channels', (a) => Softmax(a, { axis: 1 })],
    ['LogSoftmax by its default axis', (a) => op.LogSoftmax(a)],
    ['Slice', (a) => Slice(a, [1, 4], [4, 0], [1, -1], [2, -1]), 2],
    ['Slice without axes', (a) => Slice(a, [0, 1, 2], [1, 4, 4]), 3],
    ['Pad', (a) => Pad(a, [0, 1, 2, 0, 0, 0, 1, 3], 0.5), 5],
    ['Pad with axes', (a) => Pad(a, [1, 2, 0, 1], null, [-1, 2], { mode: 'reflect' })],
    ['Resize by scales', (a) => Resize(a, null, tensorOf([1, 1, 2, 1.5]), { mode: 'linear' })],
    ['Resize to sizes', (a) => Resize(a, null, null, [2, 4, 7, 3], { mode: 'cubic' })],
    ['Resize with axes', (a) => Resize(a, null, null, [12, 10], { axes: [3, 2] })],
    [
      'Resize of a region',
      (a) =>
        Resize(a, tensorOf([0, 0, 0.2, 0.1, 1, 1, 0.9, 0.6]), null, [2, 4, 3, 4], {
          mode: 'linear',
          coordinate_transformation_mode: 'tf_crop_and_resize',
        }),
    ],
    ...['ReduceMean', 'ReduceSum', 'ReduceMax', 'ReduceMin', 'ReduceL2'].map((type) => [
      type,
      (a) => op.Sub(op[type](a, [1]), op[type](a, [-1, 2])),
    ]),
    ['BatchNormalization', (a) => op.Tanh(batchNorm(a, 4))],
    ['InstanceNormalization', (a) => op.InstanceNormalization(a, weight(4), weight(4), { epsilon: 0.01 })],
    [
      'a LayerNormalization of each channel',
      (a) => op.LayerNormalization(a, weight(1), weight(1), { axis: -2, epsilon: 0.01 }),
    ],
    ['GroupNormalization', (a) => op.GroupNormalization(a, weight(4), weight(4), { num_groups: 2 })],
    ["PyTorch's GroupNorm", (a) => groupNorm(a, 2, 4)],
    ['a shuffle of channels', (a) => shuffle(a, [2, 2, 2, 5, 6])],
    ['a Reshape of the pixels', (a) => op.Reshape(Softmax(op.Reshape(a, [0, 0, -1])), [-1, 4, 10, 3])],
    ['a Reshape that copies a size', (a) => op.Reshape(op.Tanh(op.Reshape(a, [0, 0, 0, 2, 3])), [0, 4, 0, -1])],
    [
      'a layer on a sequence of patches',
      (a) => {
        const patches = op.Transpose(op.Reshape(a, [0, 0, -1]), { perm: [0, 2, 1] });
        const mixed = op.Transpose(op.LayerNormalization(patches, weight(4)), { perm: [0, 2, 1] });
        return Pad(op.Reshape(mixed, [2, 4, 5, 6]), [0, 0, 1, 0, 0, 0, 0, 1]);
      },
    ],
    ['ConvTranspose', (a) => ConvTranspose(a, weight(4, 4, 2, 3), { strides: [2, 2] })],
  ])('%s', async (_, between, channels = 4) => expect(await around(between, channels)).toBe(2));

  test("PyTorch's GroupNorm on images of any size", async () => {
    const options = { sizes: { n: 2, h: 5, w: 6 } };
    expect(await around((a) => groupNorm(a, 2, 4), 4, { x: ['n', 3, 'h', 'w'] }, options)).toBe(2);
  });

  // The first target keeps the 4 channels, and the second regroups them with the pixels.
  test.each([
    [[10, 3], 4],
    [[3, 5], 8],
  ])('a Reshape to [n, -1, ...%j], whose channels only the run knows', async (size, channels) => {
    const reshaped = (a) => op.Tanh(op.Reshape(a, Concat([0, -1], 'size', { axis: 0 })));
    const inputs = { size: { dtype: 'int64', shape: [2] } };
    expect(await around(reshaped, channels, inputs, { feeds: { size: tensorOf(size, [2], 'int64') } })).toBe(2);
  });

  test('Shape', async () => {
    const resized = (a) => Resize(MaxPool(a, { kernel_shape: [2, 2] }), null, null, op.Shape(a));
    expect(await around(resized, 4, { x: ['n', 3, 'h', 'w'] }, { sizes: { n: 2, h: 5, w: 6 } })).toBe(2);
  });

  test.each([
    [3, 3],
    [6, 3],
    [20, 5],
    [39, 3],
  ])('the normalisation of %d channels in %d groups, on a large image far from zero', async (channels, groups) => {
    const shifted = Conv('x', weight(channels, 3, 1, 1), tensorOf(Array(channels).fill(100)));
    const result = Conv(
      shuffle(groupNorm(shifted, groups, channels), [0, groups, channels / groups, 23, 31]),
      weight(2, channels, 1, 1),
    );
    expect(await transposes(result, { x: ['n', 3, 23, 31] }, { scale: 5e-5 })).toBe(2);
  });

  test.each([[[2, 3]], [[1]], [[0, 2, 3]], [[1, -1]]])(
    'a reduction that drops the axes %j, which ends it',
    async (axes) => {
      expect(await transposes(ReduceMean(first(), axes, { keepdims: 0 }), IMAGE)).toBe(1);
    },
  );

  test.each([[[7]], [[3, 4, 5]]])('images of %j', async (sizes) => {
    const kernel = sizes.map(() => 2);
    const pooled = MaxPool(Conv('x', weight(4, 3, ...kernel)), { kernel_shape: kernel });
    const result = ConvTranspose(Softmax(pooled, { axis: 1 }), weight(4, 2, ...kernel));
    expect(await transposes(result, { x: [2, 3, ...sizes] })).toBe(2);
  });
});

test("a model that is channels-last itself loses its converter's Transposes", async () => {
  const result = op.Transpose(Conv(op.Transpose('x', { perm: [0, 3, 1, 2] }), weight(4, 3, 2, 2)), {
    perm: [0, 2, 3, 1],
  });
  expect(await optimized(result, { x: [1, 5, 6, 3] })).toEqual(['weft.Conv']);
});

test.each([[[6]], [[4, 1, 6]], [[2, 4, 5, 6]]])('a fed operand of %j is brought into the layout', async (shape) => {
  expect(await around((a) => Mul(a, 'other'), 4, { other: shape })).toBeLessThanOrEqual(3);
});

describe('the layout ends at', () => {
  test.each([
    ['an operator without a rule', (a) => op.LpNormalization(a, { axis: 1 })],
    [
      'a MaxPool with indices',
      (a) => Add(named(['most', 'at'], MaxPool(a, { kernel_shape: [2, 2] })), op.Cast('at', { to: 1 })),
    ],
    [
      'a Reshape that mixes channels with pixels',
      (a) => op.Reshape(op.Tanh(op.Reshape(a, [2, 2, 10, 6])), [2, 4, 5, 6]),
    ],
    ['an exchange of channels with rows', (a) => shuffle(a, [2, 2, 2, 5, 6], [0, 1, 3, 2, 4])],
    ['a shuffle of rows as well', (a) => shuffle(a, [2, 2, 10, 1, 6])],
    ['a GroupNorm with a scale of its own', (a) => groupNorm(a, 2, 4, { one: 2 })],
    ['a GroupNorm that is scaled by row', (a) => groupNorm(a, 2, 4, { scale: [5, 1] })],
    ['a Slice whose axes are fed', (a) => Slice(a, [1], [4], 'axes')],
    ['a reduction whose axes are fed', (a) => Add(a, ReduceMean(a, 'axes'))],
  ])('%s', async (_, between) => {
    const axes = tensorOf([2], [1], 'int64');
    expect(await around(between, 4, { axes: { dtype: 'int64', shape: [1] } }, { feeds: { axes } })).toBeGreaterThan(2);
  });

  test.each([
    ['a reduction that drops one spatial axis', (a) => ReduceMean(a, [2], { keepdims: 0 })],
    ['a reduction that drops the batch', (a) => ReduceMean(a, [0], { keepdims: 0 })],
    ['a reduction of everything', (a) => ReduceMean(a)],
    ['an operand of a higher rank', (a) => Mul(a, weight(3, 1, 1, 1, 1))],
    ['Flatten', (a) => op.Flatten(a)],
  ])('%s', async (_, last) => expect(await transposes(last(first()), IMAGE)).toBe(2));

  test('a kept value', async () => {
    expect(await around((a) => named('kept', a), 4, {}, { load: { keep: ['kept'] } })).toBe(4);
  });
});

test('images of different ranks meet', async () => {
  const [line, plane] = [Conv('a', weight(4, 2, 1)), Conv('b', weight(4, 2, 1, 1))];
  const { bytes, feeds } = build([Mul(line, plane), op.Sub(plane, line)], { a: [4, 2, 4], b: [4, 2, 4, 4] });
  await checkModel(bytes, feeds, { scale: 1e-5 });
});

/** A network whose every layer reads earlier ones. All images have one size, so any two can meet. */
function randomNetwork(draw) {
  const size = [draw.int(1, 7), draw.int(2, 7)];
  const batch = draw.int(1, 2);
  const filters = (...shape) => {
    const max = 1.5 / Math.sqrt(shape[1] * shape[2] * shape[3]);
    return draw.tensor(shape, 'float32', { min: -max, max });
  };
  const width = () => draw.pick([3, 4, 16]);
  const layers = [{ value: 'x', channels: width() }];
  const alike = ({ channels }) => draw.pick(layers.filter((layer) => layer.channels === channels)).value;
  const same = (make) => (from) => ({ value: make(from.value, from.channels, from), channels: from.channels });
  const pads = [1, 1, 1, 1];
  const convolve = ({ value, channels }, outputs = width(), k = draw.pick([1, 3])) => ({
    value: Conv(value, filters(outputs, channels, k, k), draw.bool() ? draw.tensor([outputs]) : null, {
      auto_pad: 'SAME_UPPER',
    }),
    channels: outputs,
  });
  const makers = [
    convolve,
    convolve,
    same((_, c, from) => Relu(Add(convolve(from, c).value, alike(from)))),
    same((a, c) => Conv(a, filters(c, 1, 3, 3), { group: c, pads })),
    same((a, c) => ConvTranspose(a, filters(c, c, 3, 3), { pads })),
    same((a) => draw.pick([Relu, op.Tanh, op.HardSwish, op.Neg, op.Identity])(a)),
    same((a, _, from) => draw.pick([Add, Mul, op.Sub, op.Max])(a, alike(from))),
    same((a, c) => draw.pick([Add, Mul])(a, draw.tensor(draw.pick([[c, 1, 1], [size[1]], [1, c, ...size], []])))),
    same((a, _, from) => Add(a, op.GlobalAveragePool(alike(from)))),
    same((a, c, from) => Add(Conv(op.GlobalMaxPool(a), filters(c, c, 1, 1)), alike(from))),
    same((a) => draw.pick([MaxPool, op.AveragePool])(a, { kernel_shape: [3, 3], pads })),
    same((a) => Softmax(a, { axis: draw.int(-4, 3) })),
    same((a, c) => batchNorm(a, c)),
    same((a, c) => (c % 2 ? groupNorm(a, 1, c) : shuffle(a, [batch, 2, c / 2, ...size]))),
    same((a) => op.Reshape(Softmax(op.Reshape(a, [0, 0, -1]), { axis: draw.int(0, 2) }), op.Shape(a))),
    same((a) => op.Transpose(op.LpNormalization(op.Transpose(a, { perm: [0, 2, 3, 1] })), { perm: [0, 3, 1, 2] })),
    same((a) => op.Reshape(op.Tanh(op.Flatten(a)), op.Shape(a))),
    same((a) => Slice(Pad(a, [0, 0, 1, 0, 0, 0, 0, 0]), [0], [-1], [2])),
    (from, other = draw.pick(layers)) => ({
      value: Concat(from.value, other.value, { axis: 1 }),
      channels: from.channels + other.channels,
    }),
  ];
  for (let i = 1; i <= 10; i++) {
    const layer = (i === 1 ? convolve : draw.pick(makers))(draw.bool() ? layers.at(-1) : draw.pick(layers));
    named(`layer${i}`, layer.value);
    layers.push(layer);
  }
  const results = layers.slice(1).filter((_, i) => i === 9 || draw.int(0, 4) === 0);
  const shape = draw.bool() ? [batch, layers[0].channels, ...size] : ['n', layers[0].channels, 'h', 'w'];
  const network = build(
    results.map(({ value }) => value),
    { x: shape },
    { sizes: { n: batch, h: size[0], w: size[1] } },
  );
  const present = (name) => Buffer.from(network.bytes).includes(name);
  return { ...network, keep: [`layer${draw.int(2, 9)}`].filter((name) => draw.bool() && present(name)) };
}

test('random networks match onnxruntime, with the same bits on one thread and two', async () => {
  for (let seed = 0; seed < Number(process.env.WEFTNN_SEEDS ?? 100); seed++) {
    const { bytes, feeds, keep } = randomNetwork(rng(seed));
    await inContext(`seed ${seed}`, async () => {
      const results = await checkModel(bytes, feeds, { scale: 1e-4, load: { keep, threads: 1 } });
      expectClose(await runWeft(bytes, feeds, { keep, threads: 2 }), results, { rtol: 0, atol: 0 });
    });
  }
});
