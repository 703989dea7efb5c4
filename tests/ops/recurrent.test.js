import { expectClose } from '../support/compare.js';
import { float, floats, tensorOf } from '../support/onnx.js';
import { checkOp } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { checkAsFloat64, runOperator } from '../support/wide.js';

const random = rng(33);
const CELLS = { RNN: { gates: 1, functions: 1 }, GRU: { gates: 3, functions: 2 }, LSTM: { gates: 4, functions: 3 } };
const OPS = Object.keys(CELLS);

/** The arguments of `checkOp`. Unless `full`, each optional input is there or not at random. */
function randomCall(
  op,
  { full = false, direction = random.pick(['forward', 'reverse', 'bidirectional']), ...more } = {},
) {
  const [steps, batch, input, hidden] = [
    random.int(1, 5),
    random.int(1, 4),
    random.int(1, 9),
    random.pick([1, 3, 8, 13]),
  ];
  const directions = direction === 'bidirectional' ? 2 : 1;
  const width = CELLS[op].gates * hidden;
  const weights = (...shape) => random.tensor([directions, ...shape], 'float32', { min: -0.5, max: 0.5 });
  const optional = [
    weights(2 * width),
    random.tensor([batch], 'int32', { min: 1, max: steps }),
    weights(batch, hidden),
  ];
  if (op === 'LSTM') optional.push(weights(batch, hidden), weights(3 * hidden));
  const inputs = [
    random.tensor([steps, batch, input]),
    weights(width, input),
    weights(width, hidden),
    ...optional.map((tensor) => (full || random.bool() ? tensor : null)),
  ];
  const attrs = { direction, hidden_size: hidden, ...more };
  if (op === 'GRU') attrs.linear_before_reset = random.int(0, 1);
  if (op === 'LSTM') attrs.input_forget = random.int(0, 1);
  return [op, inputs, attrs, { outputs: op === 'LSTM' ? 3 : 2, constants: random.pick([[], [1], [1, 2]]) }];
}

test.each(OPS)('%s at random sizes', async (op) => {
  for (let i = 0; i < 25; i++) await checkOp(...randomCall(op, { clip: random.bool() ? 0.3 : undefined }));
});

test.each(OPS)('%s of float64', async (op) => {
  for (let i = 0; i < 4; i++) await checkAsFloat64(...randomCall(op, { full: true }));
});

test.each([
  ['Relu', 0],
  ['Softsign', 0],
  ['Softplus', 0],
  ['LeakyRelu', 1],
  ['ThresholdedRelu', 1],
  ['Elu', 1],
  ['Affine', 2],
  ['ScaledTanh', 2],
  ['HardSigmoid', 2],
])('the activation %s', async (name, parameters) => {
  for (const op of OPS) {
    const count = CELLS[op].functions;
    const values = (wanted) => (wanted ? floats([0.3, 0.4, 0.2].slice(0, count)) : undefined);
    const attrs = {
      direction: 'forward',
      activations: Array(count).fill(name),
      activation_alpha: values(parameters > 0),
      activation_beta: values(parameters > 1),
    };
    await checkOp(...randomCall(op, attrs));
  }
});

test('only activations with parameters use them up', () =>
  checkOp(
    ...randomCall('GRU', {
      direction: 'bidirectional',
      activations: ['Sigmoid', 'LeakyRelu', 'HardSigmoid', 'Tanh'],
      activation_alpha: floats([0.4, 0.3]),
      activation_beta: floats([0.6]),
    }),
  ));

test.each(OPS)('%s with the batch first', async (op) => {
  const [, inputs, attrs, options] = randomCall(op, { full: true, direction: 'bidirectional' });
  const transpose = async (tensor, perm = [1, 0, 2]) => (await checkOp('Transpose', [tensor], { perm }))[0];
  const [y, ...states] = await checkOp(op, inputs, attrs, options);
  const expected = [await transpose(y, [2, 0, 1, 3])];
  for (const state of states) expected.push(await transpose(state));
  for (const i of [0, 5, 6]) if (inputs[i]) inputs[i] = await transpose(inputs[i]);
  expectClose(await runOperator(op, inputs, { ...attrs, layout: 1 }, options), expected);
});

test.each(OPS)('%s with an empty sequence in the batch', (op) => {
  const call = randomCall(op, { full: true });
  call[1][4].data[0] = 0;
  return checkOp(...call);
});

test('float64 is not computed in float32', async () => {
  const one = (value) => tensorOf([value], [1, 1, 1], 'float64');
  const [y] = await runOperator('RNN', [one(0.1), one(0.7), one(0.3), null, null, one(0.9)], { hidden_size: 1 });
  expect(y.data[0]).toBeCloseTo(Math.tanh(0.1 * 0.7 + 0.3 * 0.9), 14);
});

test.each([
  ['a length past the end', (inputs) => inputs[4].data.fill(99), /sequence_lens/],
  ['a wrong hidden_size', (_, attrs) => attrs.hidden_size++, /input 1 has shape/],
  ['an unknown activation', (_, attrs) => Object.assign(attrs, { activations: ['Tanh', 'Tanh', 'Sine'] }), /Sine/],
  ['a negative clip', (_, attrs) => Object.assign(attrs, { clip: float(-1) }), /clip/],
])('LSTM refuses %s', (_, spoil, message) => {
  const call = randomCall('LSTM', { full: true, direction: 'forward' });
  spoil(call[1], call[2]);
  return expect(runOperator(...call)).rejects.toThrow(message);
});
