// onnxruntime's forms of the operators that carry a state of fixed size. ONNX's own have node cases.
import { expectClose } from '../support/compare.js';
import { tensorOf, valuesOf } from '../support/onnx.js';
import { checkOp } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { runOperator } from '../support/wide.js';

const random = rng(11);
const TWO = { outputs: 2 };

describe('LinearAttention', () => {
  const LINEAR = 'com.microsoft.LinearAttention';
  const [batch, keySize, valueSize] = [2, 5, 9];

  function operands([qHeads, keyHeads, valueHeads], { tokens = 4, past = true, narrowGates = false } = {}) {
    const rows = (width, range) => random.tensor([batch, tokens, width], 'float32', range);
    return [
      rows(qHeads * keySize),
      rows(keyHeads * keySize, { min: -0.5, max: 0.5 }),
      rows(valueHeads * valueSize),
      past ? random.tensor([batch, valueHeads, keySize, valueSize]) : null,
      rows(valueHeads * (narrowGates ? 1 : keySize), { min: -1, max: 0 }),
      rows(narrowGates ? 1 : valueHeads, { min: 0, max: 1 }),
    ];
  }

  describe.each(['linear', 'gated', 'delta', 'gated_delta'])('%s', (update_rule) => {
    test.each([
      [2, 2, 2],
      [6, 2, 2],
      [2, 2, 6],
      [3, 2, 6],
      [8, 2, 4],
    ])('with %i query, %i key and %i value heads', async (...heads) => {
      const attrs = { update_rule, q_num_heads: heads[0], kv_num_heads: heads[2] };
      // A gate that the rule does not read is ignored.
      await checkOp(LINEAR, operands(heads), attrs, TWO);
      const others = operands(heads, { tokens: 1, past: false, narrowGates: true });
      await checkOp(LINEAR, others, { ...attrs, scale: 0.75, chunk_size: 2, state_window: 0 }, TWO);
    });
  });

  test('of no tokens keeps its state', async () => {
    const inputs = operands([2, 2, 4], { tokens: 0 });
    const [y, state] = await runOperator(LINEAR, inputs, { q_num_heads: 2, kv_num_heads: 4 }, TWO);
    expect(y.shape).toEqual([batch, 0, 4 * valueSize]);
    expectClose(state, inputs[3]);
  });

  test.each([
    [[2, 3, 4], {}, /cannot divide 4 evenly among 3/],
    [[3, 2, 4], {}, /cannot divide 4 evenly among 3/],
    [[2, 2, 2], { state_window: 2 }, /state_window/],
  ])('refuses the heads %j with %j', (heads, more, message) => {
    const attrs = { q_num_heads: heads[0], kv_num_heads: heads[2], ...more };
    return expect(runOperator(LINEAR, operands(heads), attrs, TWO)).rejects.toThrow(message);
  });
});

describe('CausalConvWithState', () => {
  const CAUSAL = 'com.microsoft.CausalConvWithState';

  function operands({ dilation = 1, channels_last }, length, taps) {
    const signal = (steps) => random.tensor(channels_last ? [2, steps, 2, 3] : [2, 6, steps]);
    return [signal(length), random.tensor([6, 1, taps]), random.tensor([6]), signal((taps - 1) * dilation)];
  }

  test.each([
    {},
    { ndim: 1, activation: 'silu', state_window: 0 },
    { dilation: 3, activation: 'swish' },
    { channels_last: 1 },
    { channels_last: 1, dilation: 2, activation: 'silu' },
  ])('%j', async (attrs) => {
    for (const [length, taps] of [
      [1, 4],
      [9, 3],
      [2, 1],
    ]) {
      const inputs = operands(attrs, length, taps);
      await checkOp(CAUSAL, inputs, attrs, { ...TWO, constants: [1, 2] });
      await checkOp(CAUSAL, inputs.slice(0, 2), attrs, TWO);
    }
  });

  test('of float16', async () => {
    const as = (dtype) => (tensor) => tensorOf(valuesOf(tensor), tensor.shape, dtype);
    const halves = operands({}, 5, 4).map(as('float16'));
    const expected = await checkOp(CAUSAL, halves.map(as('float32')), {}, TWO);
    expectClose(await runOperator(CAUSAL, halves, {}, TWO), expected.map(as('float16')));
  });

  test.each([
    [{ ndim: 2 }, /ndim/],
    [{ state_window: 1 }, /state_window/],
    [{ dilation: 0 }, /dilation is 0/],
    [{ dilation: 2 }, /input 3/],
  ])('refuses %j', (attrs, message) =>
    expect(runOperator(CAUSAL, operands({}, 4, 3), attrs, TWO)).rejects.toThrow(message),
  );
});
