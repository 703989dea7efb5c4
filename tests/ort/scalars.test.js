// Clients feed a scalar input with dims [1], and onnxruntime hands it to the operator as it is.
import { InferenceSession, Tensor } from 'weftnn/ort';
import { expectClose } from '../support/compare.js';
import { graph, model, node, tensorOf } from '../support/onnx.js';
import { runNative } from '../support/oracle.js';

const scalar = (dtype) => ({ dtype, shape: [] });
const CONSTANTS = {
  x: tensorOf([1, 2, 3, 4, 5, 6], [2, 3]),
  one: tensorOf([1], []),
  bytes: tensorOf([1, 2, 3], [3], 'uint8'),
  ids: tensorOf([0, 1], [2], 'int64'),
  pads: tensorOf([0, 1, 0, 1], [4], 'int64'),
  offOn: tensorOf([0, 1]),
  boxes: tensorOf([0, 0, 1, 1, 0, 2, 1, 3], [1, 2, 4]),
  scores: tensorOf([0.9, 0.8], [1, 1, 2]),
};
const branch = (op) => graph({ nodes: [node(op, 'x', op)], outputs: { [op]: { dtype: 'float32' } } });
const body = graph({
  nodes: [node('Identity', 'go', 'again'), node('Add', ['before', 'one'], 'after')],
  inputs: { i: scalar('int64'), go: scalar('bool'), before: scalar('float32') },
  outputs: { again: scalar('bool'), after: scalar('float32') },
});

test.each([
  ['Range', 'float32', 4, [node('Range', ['one', 'n', 'one'], 'y')]],
  ['Clip', 'float32', 4, [node('Clip', ['x', 'one', 'n'], 'y')]],
  ['Pad', 'float32', 4, [node('Pad', ['x', 'pads', 'n'], 'y')]],
  ['Gather', 'int64', 1, [node('Gather', ['x', 'n'], 'y')]],
  ['CumSum', 'int64', 1, [node('CumSum', ['x', 'n'], 'y')]],
  ['Trilu', 'int64', 1, [node('Trilu', ['x', 'n'], 'y')]],
  ['OneHot', 'int64', 3, [node('OneHot', ['ids', 'n', 'offOn'], 'y')]],
  ['DequantizeLinear', 'float32', 2, [node('DequantizeLinear', ['bytes', 'n'], 'y')]],
  ['Dropout', 'float32', 0.5, [node('Dropout', ['x', 'n'], 'y')]],
  ['If', 'bool', 1, [node('If', 'n', 'y', { then_branch: branch('Neg'), else_branch: branch('Abs') })]],
  ['Loop', 'int64', 3, [node('Loop', ['n', '', 'one'], 'y', { body })]],
  [
    'NonMaxSuppression',
    'int64',
    1,
    [node('NonMaxSuppression', ['boxes', 'scores', 'n'], 'kept'), node('Cast', 'kept', 'y', { to: 1 })],
  ],
  [
    'SequenceAt',
    'int64',
    1,
    [node('SequenceConstruct', ['offOn', 'x'], 'list'), node('SequenceAt', ['list', 'n'], 'y')],
  ],
])('%s takes it as on onnxruntime', async (_, dtype, value, nodes) => {
  const outputs = { y: { dtype: 'float32' } };
  const bytes = model({ nodes, inputs: { n: scalar(dtype) }, initializers: CONSTANTS, outputs });
  const n = tensorOf([value], [1], dtype);
  const expected = await runNative(bytes, { n });
  const session = await InferenceSession.create(bytes);
  const { y } = await session.run({ n: new Tensor(dtype, n.data, n.shape) });
  expectClose({ dtype: y.type, shape: y.dims, data: y.data }, expected.y, { rtol: 0, atol: 0 });
  await session.release();
});
