// Attention and recurrent operators.
import { at, bools, fixed, forEach, int, int32s, ints } from './inputs.js';

const SINGLE = { single: true };
const qkv = [
  [2, 2, 3, 2],
  [2, 2, 4, 2],
  [2, 2, 4, 3],
];
const tokens = [2, 3, 4];
const past = [2, 2, 2, 2];

const multiHead = (inputs, attributes, outputs) => [
  'com.microsoft.MultiHeadAttention',
  inputs,
  { num_heads: 2, ...attributes },
  { ...SINGLE, outputs },
];
const projecting = (inputs, attributes, outputs) => [
  'com.microsoft.Attention',
  [[2, 3, 3], ...inputs],
  { num_heads: 2, ...attributes },
  { ...SINGLE, outputs },
];
const groupQuery = (inputs, attributes) => [
  'com.microsoft.GroupQueryAttention',
  inputs,
  { num_heads: 2, kv_num_heads: 1, ...attributes },
  { ...SINGLE, outputs: 3 },
];
const grouped = (length) => [
  [2, length, 8],
  [2, length, 4],
  [2, length, 4],
];
const cache = [2, 1, 6, 4];

// biome-ignore format: a table
export const ATTENTION = [
  ['Attention', qkv],
  ['Attention', qkv, { is_causal: 1, scale: 0.5, softcap: 0.75 }],
  ['Attention', [...qkv, [2, 1, 3, 4]]],
  ['Attention', [...qkv, [3, 2]]],
  ['Attention', [...qkv, [3, 1]]],
  ['Attention', [...qkv, [3, 0]]],
  ['Attention', [...qkv, bools([1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1], [3, 4])]],
  ['Attention', [...qkv, fixed(at([0, -Infinity, 1, 0]))], { is_causal: 1 }],
  ['Attention', [...qkv, null, null, null, ints([2, 4])], { is_causal: 1 }],
  ...[0, 1, 2, 3].map((mode) => [
    'Attention',
    [[2, 3, 8], tokens, tokens, [3, 5], past, past],
    { q_num_heads: 4, kv_num_heads: 2, is_causal: mode === 2 ? 0 : 1, softcap: 1.5, qk_matmul_output_mode: mode },
    { outputs: 4 },
  ]),
  multiHead([tokens, [2, 2, 4], [2, 2, 6], [14], int32s([2, 1]), [1, 2, 3, 2]], { scale: 0.5 }),
  multiHead([tokens, tokens, tokens, null, int32s([1, 1, 1, 0, 1, 0, 1, 1, 1, 1], [2, 5]), null, past, past], { unidirectional: 1 }, 3),
  multiHead([[2, 3, 2, 3, 2], null, null, [12], int32s([3, 2, 1, 0])], { mask_filter_value: -1.5 }),
  multiHead([[2, 1, 4], [2, 3, 2, 2, 2]], { unidirectional: 1 }),
  multiHead([tokens, past, past, [12]]),
  projecting([[3, 12], [12], int32s([1, 1, 0, 1, 1, 1, 0, 1, 1, 1, 0, 0, 1, 1, 0, 1, 1, 1], [2, 3, 3])]),
  projecting([[3, 14], [14], null, null, [2, 2, 3, 3]], { qkv_hidden_sizes: [4, 4, 6] }),
  projecting([[3, 12], [12], null, [2, ...past]], { unidirectional: 1 }, 2),
  groupQuery([...grouped(3), null, null, int32s([2, 1]), int(3, 'int32')]),
  groupQuery([[2, 3, 16], null, null, cache, cache, int32s([2, 2]), int(3, 'int32'), [6, 2], [6, 2]], { do_rotary: 1, local_window_size: 2, softcap: 1.5 }),
  groupQuery([...grouped(1), cache, cache, int32s([4, 2]), int(5, 'int32'), [6, 1], [6, 1], ints([1, 5], [2, 1]), [2, 1, 1, 5], [2]], { do_rotary: 1, rotary_interleaved: 1 }),
  groupQuery([...grouped(2), cache, cache, int32s([7, 5]), int(8, 'int32'), ...Array(7).fill(null), [4], [4]], { smooth_softmax: 1, causal: 0, qk_norm_epsilon: 0.25 }),
  ['RotaryEmbedding', [[2, 2, 3, 4], [2, 3, 2], [2, 3, 2]], {}, SINGLE],
  ['RotaryEmbedding', [[2, 2, 12], [4, 2], [4, 2], ints([0, 3, 3, 1], [2, 2])], { num_heads: 2, rotary_embedding_dim: 4, interleaved: 1 }, SINGLE],
  ['com.microsoft.RotaryEmbedding', [[2, 2, 8], ints([1]), [4, 2], [4, 2]], {}, SINGLE],
  ['com.microsoft.RotaryEmbedding', [[2, 1, 2, 4], ints([2, 0], [1, 2]), [4, 2], [4, 2]], { interleaved: 1 }, SINGLE],
  ...[
    ['linear', null],
    ['gated', [2, 2, 2, 3], [2, 3, 2]],
    ['delta', null, null, [2, 3, 1]],
    ['gated_delta', [2, 2, 2, 3], tokens, [2, 3, 2]],
  ].map(([update_rule, ...rest], i) => [
    'LinearAttention',
    [[2, 3, 8], tokens, [2, 3, 6], ...rest],
    { update_rule, q_num_heads: 4, kv_num_heads: 2, scale: (i % 2) / 2 },
    { ...SINGLE, outputs: 2 },
  ]),
  ...['gated_delta', 'linear'].map((update_rule) => [
    'com.microsoft.LinearAttention',
    [[1, 3, 4], [1, 3, 2], [1, 3, 4], [1, 4, 2, 1], fixed([1, 3, 4]), fixed([1, 3, 1])],
    { update_rule, q_num_heads: 2, kv_num_heads: 4 },
    { ...SINGLE, outputs: 2 },
  ]),
];

/** Three steps of two sequences with three features, into a state of two. */
function recurrent(op, attributes = {}, { lengths, bare, used } = {}) {
  const directions = attributes.direction === 'bidirectional' ? 2 : 1;
  const width = 2 * { RNN: 1, GRU: 3, LSTM: 4 }[op];
  const state = attributes.layout ? [2, directions, 2] : [directions, 2, 2];
  const inputs = [attributes.layout ? [2, 3, 3] : [3, 2, 3], [directions, width, 3], [directions, width, 2]];
  if (!bare) inputs.push([directions, 2 * width], lengths ? int32s(lengths) : null, state);
  if (!bare && op === 'LSTM') inputs.push(state, [directions, 6]);
  return [op, inputs, { hidden_size: 2, ...attributes }, { outputs: op === 'LSTM' ? 3 : 2, used }];
}

// biome-ignore format: a table
export const RECURRENT = [
  ...forEach('RNN GRU LSTM', (op) => [
    recurrent(op, {}, { bare: true, used: [0] }),
    recurrent(op, { direction: 'reverse', clip: 0.75 }, { lengths: [0, 2], used: [1] }),
    recurrent(op, { direction: 'bidirectional', layout: 1 }, { lengths: [3, 1] }),
  ]),
  recurrent('GRU', { linear_before_reset: 1 }),
  recurrent('GRU', { linear_before_reset: 1, activations: ['HardSigmoid', 'Softsign'] }, { bare: true }),
  recurrent('LSTM', { input_forget: 1 }),
  recurrent('LSTM', {
    direction: 'bidirectional',
    clip: 1.25,
    activations: ['Affine', 'LeakyRelu', 'ScaledTanh', 'ThresholdedRelu', 'Elu', 'Softplus'],
    activation_alpha: [0.25, 0.5, 1.5, -0.125, 0.75],
    activation_beta: [0.5, 0.75],
  }),
  recurrent('RNN', { activations: ['Relu'] }),
];
