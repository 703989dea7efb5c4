// Small models for the tests of hosts, as bytes by name. tests/hosts/checks.js says what each must give.
import { decodeMessage, encodeMessage, graph, model, node, tensorOf } from '../support/onnx.js';
import { bytes as sample } from '../support/sample.js';

const open = (dtype) => ({ dtype });
const unary = (op, dtype, attrs) =>
  model({ nodes: [node(op, ['x'], ['y'], attrs)], inputs: { x: open(dtype) }, outputs: ['y'] });

const scalar = (dtype) => ({ dtype, shape: [] });
const increment = graph({
  nodes: [node('Identity', ['go'], ['again']), node('Add', ['before', 'one'], ['after'])],
  inputs: { i: scalar('int64'), go: scalar('bool'), before: scalar('float32') },
  outputs: { again: scalar('bool'), after: scalar('float32') },
  initializers: { one: tensorOf([1], []) },
});

function withExternalWeights(bytes, location) {
  const proto = decodeMessage('ModelProto', bytes);
  const [{ name, dims, dataType }] = proto.graph.initializer;
  const externalData = [{ key: 'location', value: location }];
  proto.graph.initializer = [{ name, dims, dataType, dataLocation: 1, externalData }];
  return encodeMessage('ModelProto', proto);
}

const scale = model({
  nodes: [node('Neg', ['x'], ['negated']), node('Mul', ['negated', 'w'], ['y'])],
  inputs: { x: { dtype: 'float32', shape: [3] } },
  initializers: { w: tensorOf([2, 3, 4]) },
  outputs: ['y'],
});

export const MODELS = {
  sample,
  scale,
  external: withExternalWeights(scale, 'weights.bin'),
  'weights.bin': new Uint8Array(Float32Array.of(2, 3, 4).buffer),
  bytes: unary('Cast', 'uint8', { to: 1 }),
  halves: unary('Cast', 'float16', { to: 1 }),
  strings: unary('Identity', 'string'),
  sequence: model({
    nodes: [node('SequenceInsert', ['list', 'x'], ['y'])],
    inputs: { list: { sequence: open('int64') }, x: open('int64') },
    outputs: ['y'],
  }),
  pick: model({
    nodes: [node('Gather', ['x', 'index'], ['y'], {}, { name: 'picker' })],
    inputs: { x: open('float32'), index: open('int64') },
    outputs: ['y'],
  }),
  // Adds `steps` to `total`, one at a time.
  count: model({
    nodes: [node('Loop', ['steps', '', 'total'], ['next'], { body: increment }), node('Identity', ['next'], ['y'])],
    inputs: { steps: scalar('int64'), total: scalar('float32') },
    outputs: ['y', 'next'],
  }),
  // One operator, which takes minutes on large feeds.
  convolve: model({
    nodes: [node('Conv', ['x', 'w'], ['y'])],
    inputs: { x: open('float32'), w: open('float32') },
    outputs: ['y'],
  }),
};

/** The models as routes of a server. */
export const MODEL_ROUTES = Object.fromEntries(
  Object.entries(MODELS).map(([name, bytes]) => [`/models/${name}`, bytes]),
);
