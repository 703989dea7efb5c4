// Sequences and optionals, against native onnxruntime.
import { expectClose } from '../support/compare.js';
import { model, node, tensorOf, typeAttribute } from '../support/onnx.js';
import { checkModel, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { ints, runOp, scalar } from './movement-cases.js';

const random = rng(1);
const at = (position) => scalar(position, 'int64');
const check = (nodes, feeds, outputs) => checkModel(model({ nodes, inputs: feeds, outputs }), feeds);

describe.each(['float32', 'string'])('a sequence of %s', (dtype) => {
  test.each([
    { attrs: { axis: 1 }, join: { axis: 0 } },
    { attrs: { axis: -1, keepdims: 0 }, join: { axis: -2, new_axis: 1 } },
    { attrs: { axis: 1 }, split: at(2), join: { axis: 1 } },
    { attrs: { axis: 1 }, split: ints(1, 0, 4), join: { axis: -2 } },
  ])('is split with $attrs and joined with $join', ({ attrs, split, join }) => {
    const nodes = [
      node('SplitToSequence', split ? ['x', 'split'] : 'x', 'parts', attrs),
      node('ConcatFromSequence', 'parts', 'y', join),
      node('SequenceAt', ['parts', 'last'], 'tail'),
      node('Shape', 'tail', 'shape'),
      node('SequenceLength', 'parts', 'length'),
    ];
    const feeds = { x: random.tensor([2, 5, 3], dtype), last: at(-1), ...(split && { split }) };
    return check(nodes, feeds, ['y', 'tail', 'shape', 'length']);
  });

  test.each([-2, -1, 0, 1])('is edited at %d without changing the original', (position) => {
    const nodes = [
      node('SequenceConstruct', ['a', 'b'], 'original'),
      node('SequenceInsert', ['original', 'c', 'at'], 'longer'),
      node('SequenceErase', ['original', 'at'], 'shorter'),
      ...['original', 'longer', 'shorter'].map((name, i) => node('ConcatFromSequence', name, `y${i}`, { axis: 0 })),
    ];
    const [a, b, c] = [1, 2, 3].map((length) => random.tensor([length], dtype));
    return check(nodes, { a, b, c, at: at(position) }, ['y0', 'y1', 'y2']);
  });
});

test('an optional passes through Identity, empty or not', async () => {
  const type = { dtype: 'float32', shape: [1] };
  const nodes = [
    node('Identity', 'x', 'same'),
    node('OptionalHasElement', 'same', 'has'),
    node('Optional', [], 'none', { type: typeAttribute(type) }),
  ];
  const bytes = model({ nodes, inputs: { x: { optional: type } }, outputs: ['same', 'has', 'none'] });
  for (const x of [null, tensorOf([3])]) {
    expectClose(await runWeft(bytes, { x }), { same: x, has: scalar(x ? 1 : 0, 'bool'), none: null });
  }
});

test('OptionalGetElement refuses an empty optional', () => {
  const inputs = { x: { optional: { dtype: 'float32' } } };
  const bytes = model({ nodes: [node('OptionalGetElement', 'x', 'y')], inputs, outputs: ['y'] });
  return expect(runWeft(bytes, { x: null })).rejects.toThrow(/the optional is empty/);
});

const pair = [tensorOf([1]), tensorOf([2, 3])];

test.each([
  ['SequenceAt', [pair, at(2)], {}, /position 2 is out of range for a sequence of 2/],
  ['SequenceInsert', [pair, pair[0], at(-3)], {}, /position -3 is out of range/],
  ['SequenceInsert', [pair, ints(1)], {}, /is int64: expected float32/],
  ['SequenceErase', [[]], {}, /out of range for a sequence of 0/],
  ['SequenceLength', [pair[0]], {}, /expected a sequence/],
  ['SplitToSequence', [pair[1], at(0)], {}, /positive split/],
  ['SplitToSequence', [pair[1], ints(1, 2)], {}, /add up to 3/],
  ['ConcatFromSequence', [[]], { axis: 0 }, /the sequence is empty/],
  ['ConcatFromSequence', [pair], { axis: 0, new_axis: 1 }, /float32 \[2\] together with float32 \[1\]/],
])('%s refuses bad input, case %#', (op, inputs, attrs, message) =>
  expect(runOp(op, inputs, attrs)).rejects.toThrow(message),
);
