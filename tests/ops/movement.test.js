// Shapes, slicing and padding, against native onnxruntime.
import { expectClose } from '../support/compare.js';
import { model, node, tensorOf, valuesOf } from '../support/onnx.js';
import { checkModel, checkOp } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { EXACT, ints, runOp, scalar, shapeOf, times, WIDTHS } from './movement-cases.js';

const MAX = 2n ** 63n - 1n;

describe('Transpose', () => {
  test.each([...WIDTHS, 'string'])('any permutation of %s', async (dtype) => {
    const random = rng(1);
    for (let i = 0; i < 12; i++) {
      const rank = random.int(1, 5);
      const x = random.tensor(shapeOf(random, rank, rank > 3 ? [1, 2, 3, 5] : [0, 1, 2, 3, 4, 17, 19]), dtype);
      await checkOp('Transpose', [x], { perm: random.shuffle(times(rank, (axis) => axis)) }, EXACT);
    }
  });

  test.each(WIDTHS)('planes of %s that are thin, or span several tiles', async (dtype) => {
    const random = rng(2);
    for (const [rows, columns] of [
      [2, 2053],
      [3, 5479],
      [4, 4099],
      [131, 263],
    ]) {
      await checkOp('Transpose', [random.tensor([2, rows, columns], dtype)], { perm: [0, 2, 1] }, EXACT);
      await checkOp('Transpose', [random.tensor([columns, rows], dtype)], {}, EXACT);
    }
  });
});

describe('Slice', () => {
  test('from 2 to 2^63 - 1', async () => {
    const [y] = await checkOp('Slice', [tensorOf([1, 2, 3, 4, 5, 6]), ints(2), ints(MAX)]);
    expect([...y.data]).toEqual([3, 4, 5, 6]);
  });

  test.each([...WIDTHS, 'string'])('any bounds and steps on %s', async (dtype) => {
    const random = rng(3);
    const bound = () => random.pick([random.int(-8, 8), random.int(-8, 8), 2n ** 32n + 1n, -(2n ** 62n), -MAX - 1n]);
    for (let i = 0; i < 15; i++) {
      const rank = random.int(1, 4);
      const axes = random.shuffle(times(rank, (axis) => (random.bool() ? axis : axis - rank))).slice(0, 2);
      const steps = axes.map(() => random.pick([1, 1, 2, 3, -1, -1, -2, 2n ** 32n]));
      const starts = steps.map((step) => (random.bool() ? bound() : step > 0 ? 0 : -1));
      const ends = steps.map((step) => (random.bool() ? bound() : step > 0 ? MAX : -MAX));
      const lists = [starts, ends, axes, steps].map((list) => ints(...list));
      const constants = random.bool() ? [1, 2, 3, 4] : [];
      await checkOp('Slice', [random.tensor(shapeOf(random, rank), dtype), ...lists], {}, { constants, ...EXACT });
    }
  });
});

describe('Pad', () => {
  /** The source index of an output position, or -1 for the constant. */
  function source(mode, index, size) {
    const wrap = (period) => ((index % period) + period) % period;
    if (mode === 'constant') return index >= 0 && index < size ? index : -1;
    if (mode === 'edge' || size === 1) return Math.min(Math.max(index, 0), size - 1);
    return mode === 'wrap' ? wrap(size) : Math.min(wrap(2 * size - 2), 2 * size - 2 - wrap(2 * size - 2));
  }

  function padded(x, pads, mode, value) {
    const rank = x.shape.length;
    const shape = x.shape.map((size, axis) => size + pads[axis] + pads[axis + rank]);
    let offsets = [0];
    x.shape.forEach((size, axis) => {
      const [before, after] = [pads[axis], pads[axis + rank]];
      const kept = size + Math.min(before, 0) + Math.min(after, 0);
      const along = times(shape[axis], (i) => source(mode, i - Math.max(before, 0), kept));
      offsets = offsets.flatMap((base) =>
        along.map((i) => (base < 0 || i < 0 ? -1 : base * size + i - Math.min(before, 0))),
      );
    });
    const values = valuesOf(x);
    return tensorOf(
      offsets.map((offset) => (offset < 0 ? valuesOf(value)[0] : values[offset])),
      shape,
      x.dtype,
    );
  }

  test.each(['constant', 'reflect', 'edge', 'wrap'])(
    '%s, with crops and with margins wider than the data',
    async (mode) => {
      const random = rng(4);
      for (let i = 0; i < 25; i++) {
        const dtype = random.pick([...WIDTHS, 'string']);
        const x = random.tensor(shapeOf(random, random.int(1, 3)), dtype);
        const pads = [...x.shape, ...x.shape].map((size) => random.pick([0, 1, 2, 9, size > 2 ? -1 : 0]));
        const value = random.tensor([], dtype);
        expectClose(await runOp('Pad', [x, ints(...pads), value], { mode }), [padded(x, pads, mode, value)], EXACT);
      }
    },
  );

  test('a constant fills what an empty input or a crop leaves', async () => {
    await checkOp('Pad', [tensorOf([], [0, 2]), ints(1, 0, 2, 1), scalar(7, 'float32')]);
    expectClose(await runOp('Pad', [tensorOf([1, 2, 3]), ints(-5, 4)]), [tensorOf([0, 0])]);
  });
});

test.each(WIDTHS)('Concat, Split, Expand and Tile of %s', async (dtype) => {
  const random = rng(5);
  for (let i = 0; i < 6; i++) {
    const shape = shapeOf(random, random.int(1, 4));
    const axis = random.int(-shape.length, shape.length - 1);
    const sizes = times(random.pick([1, 3, 14]), () => random.pick([0, 1, 2, 11]));
    const parts = sizes.map((size) => random.tensor(shape.with(axis, size), dtype));
    const [whole] = await checkOp('Concat', parts, { axis }, EXACT);
    expectClose(await runOp('Split', [whole, ints(...sizes)], { axis }, { outputs: sizes.length }), parts, EXACT);
    const thin = random.tensor(
      shape.map((size) => (random.bool() ? 1 : size)),
      dtype,
    );
    await checkOp('Expand', [thin, ints(2, ...shape.map((size) => (random.bool() ? 1 : size)))], {}, EXACT);
    if (dtype !== 'float16') await checkOp('Tile', [thin, ints(...shape.map(() => random.int(1, 3)))], {}, EXACT);
  }
});

const random = rng(6);

test.each(
  [
    ['Reshape', [random.tensor([2, 3, 4]), ints(0, -1, 2)]],
    ['Reshape', [random.tensor([1, 1]), ints()]],
    ['Reshape', [random.tensor([0, 6]), ints(-1, 3)]],
    ['Flatten', [random.tensor([2, 0, 3])], { axis: 3 }],
    ['Squeeze', [random.tensor([1, 3, 1], 'string')]],
    ['Unsqueeze', [random.tensor([]), ints(-1, 0)]],
    ['Expand', [random.tensor([1, 3]), ints(0, 1)]],
    ['Shape', [random.tensor([2, 3, 5])], { start: -9, end: -1 }],
    ['Shape', [random.tensor([2, 3, 5])], { start: 2, end: 1 }],
    ['Split', [random.tensor([2, 7])], { axis: 1, num_outputs: 3 }, { outputs: 3 }],
    ['ConstantOfShape', [ints(3, 7001)], { value: ints(2n ** 60n + 1n) }],
    ['ConstantOfShape', [ints()]],
    ['Range', [9n, -3n, -5n].map((value) => scalar(value, 'int64'))],
    ['Range', [3, 3, 1].map((value) => scalar(value, 'int32'))],
    ['Range', [0.5, 3, 0.75].map((value) => scalar(value, 'float64'))],
    ['EyeLike', [random.tensor([3, 5])], { k: 3, dtype: 7 }],
    ['EyeLike', [random.tensor([5, 3])], { k: -3 }],
    ['EyeLike', [random.tensor([2, 2])], { k: 7 }],
    ['DepthToSpace', [random.tensor([2, 18, 3, 5])], { blocksize: 3, mode: 'CRD' }],
    ['DepthToSpace', [random.tensor([2, 8, 3, 37])], { blocksize: 2 }],
    ['SpaceToDepth', [random.tensor([2, 3, 6, 9])], { blocksize: 3 }],
    ['CenterCropPad', [random.tensor([7, 2, 4]), ints(7, 2)], { axes: [-1, 0] }],
    ['Trilu', [random.tensor([2, 5, 19]), scalar(-2, 'int64')], { upper: 0 }],
    ['Trilu', [random.tensor([2, 19, 5], 'int64'), scalar(1, 'int64')]],
    ['ReverseSequence', [random.tensor([3, 4, 5]), ints(4, 1, 2)], { batch_axis: 0, time_axis: 1 }],
  ].map(([op, inputs, attrs, options]) => ({ op, inputs, attrs, options })),
)('$op, case $#', ({ op, inputs, attrs, options }) => checkOp(op, inputs, attrs, options));

test('Range is exact over all of int64', async () => {
  const inputs = [-MAX - 1n, MAX, 2n ** 62n + 1n].map((value) => scalar(value, 'int64'));
  expectClose(await runOp('Range', inputs), [ints(-MAX - 1n, -(2n ** 62n) + 1n, 2n, 2n ** 62n + 3n)]);
});

test('writing in place to a view leaves the other views alone', () => {
  const feeds = { x: random.tensor([4, 3, 3]) };
  const nodes = [
    node('Neg', 'x', 'whole'),
    node('Split', 'whole', ['top', 'bottom'], { num_outputs: 2 }),
    node('Trilu', 'top', 'masked'),
    node('Relu', 'bottom', 'rectified'),
    node('Concat', ['masked', 'rectified', 'whole'], 'y', { axis: 0 }),
  ];
  return checkModel(model({ nodes, inputs: feeds, outputs: ['y'] }), feeds);
});

test.each([
  ['Reshape', [random.tensor([2, 3]), ints(4, -1)], {}, /cannot reshape \[2, 3\] to \[4, -1\]/],
  ['Reshape', [random.tensor([2, 3]), ints(-1, -1)], {}, /a single -1/],
  ['Reshape', [random.tensor([6]), ints(-(2n ** 62n))], {}, /no negative size/],
  ['Reshape', [random.tensor([0]), ints(0, -1)], { allowzero: 1 }, /both a size of 0 and -1/],
  ['Squeeze', [random.tensor([2, 1]), ints(0)], {}, /cannot remove axis 0 of \[2, 1\]/],
  ['Unsqueeze', [random.tensor([2]), ints(0, -3)], {}, /axis 0 twice/],
  ['Transpose', [random.tensor([2, 3])], { perm: [0, 0] }, /axis 0 twice/],
  ['Expand', [random.tensor([2]), ints(1, 3)], {}, /cannot broadcast \[2\] with \[1, 3\]/],
  ['Tile', [random.tensor([2]), ints(-1)], {}, /must not be negative/],
  ['Concat', [random.tensor([2, 3]), random.tensor([3, 2])], { axis: 0 }, /cannot join \[2, 3\] and \[3, 2\]/],
  ['Split', [random.tensor([5]), ints(4)], {}, /add up to 4/],
  ['Slice', [random.tensor([5]), ints(0), ints(5), ints(0), ints(0)], {}, /step must not be 0/],
  ['Slice', [random.tensor([5]), ints(0), ints(5, 5)], {}, /expected 1 ends/],
  ['Pad', [random.tensor([2]), ints(-2, -1)], {}, /remove more than all/],
  ['Pad', [random.tensor([0]), ints(1, 1)], { mode: 'edge' }, /no elements left/],
  ['Pad', [random.tensor([2]), ints(MAX, MAX)], {}, /too large/],
  ['DepthToSpace', [random.tensor([1, 6, 1, 1])], { blocksize: 2 }, /multiple of 4/],
  ['Range', [0, 1, 0].map((value) => scalar(value, 'float32')), {}, /delta must not be 0/],
  ['Range', [0, Infinity, 1].map((value) => scalar(value, 'float32')), {}, /limit/],
  ['ConstantOfShape', [ints(100000, 100000, 100000)], {}, /limit/],
  ['ReverseSequence', [random.tensor([2, 1]), ints(3)], {}, /length 3 is not in \[0, 2\]/],
])('%s refuses bad input, case %#', async (op, inputs, attrs, message) => {
  await expect(runOp(op, inputs, attrs)).rejects.toThrow(message);
  await expect(runOp(op, inputs, attrs, { constants: inputs.map((_, i) => i) })).rejects.toThrow(message);
});
