import { rng } from '../../support/random.js';
import { at, forEach, ints } from './inputs.js';

const random = rng(7);
const list = (length, min, max) => Array.from({ length }, () => random.int(min, max));

/** Attributes of a window, and an image that it fits, at ranks 1 to 3 and with each kind of padding. */
function windows(count) {
  return Array.from({ length: count }, (_, i) => {
    const rank = 1 + (i % 3);
    const most = rank === 3 ? 2 : 3;
    const kernel = list(rank, 1, most);
    const attributes = { kernel_shape: kernel, strides: list(rank, 1, 3), dilations: list(rank, 1, 2) };
    const mode = ['NOTSET', 'SAME_UPPER', 'NOTSET', 'SAME_LOWER', 'VALID'][i % 5];
    if (mode === 'NOTSET') attributes.pads = [...kernel, ...kernel].map((taps) => random.int(0, taps - 1));
    else attributes.auto_pad = mode;
    const image = kernel.map((taps, axis) => (taps - 1) * attributes.dilations[axis] + random.int(2, most + 1));
    return { rank, kernel, image, attributes };
  });
}

// biome-ignore format: a table
export const WINDOWS = [
  ...windows(20).map(({ kernel, image, attributes }) => {
    const [group, inputs, outputs] = list(3, 1, 2);
    return ['Conv', [[2, group * inputs, ...image], [group * outputs, inputs, ...kernel], [group * outputs]], { ...attributes, group }];
  }),
  ...windows(20).map(({ rank, kernel, attributes }) => {
    const [group, inputs, outputs] = list(3, 1, 2);
    const extra = attributes.strides.map((stride) => random.int(0, stride - 1));
    const shapes = [[2, group * inputs, ...list(rank, 3, 3)], [group * inputs, outputs, ...kernel], [group * outputs]];
    return ['ConvTranspose', shapes, { ...attributes, group, output_padding: extra }];
  }),
  ...forEach('Conv ConvTranspose', (op) => [
    [op, [[1, 2, 4, 5], [2, 2, 3, 3]]],
    [op, [[0, 2, 4], [2, 2, 3], [2]]],
    [op, [[2, 2, 4, 5], [2, 2, 2, 3]], { auto_pad: 'SAME_LOWER' }],
    [op, [[2, 3, 4, 5], [3, 1, 3, 2]], { group: 3, pads: [1, 0, 1, 1], dilations: [1, 2] }],
    [op, [[1, 3, 6], [3, 1, 2]], { group: 3, pads: [3, 2] }],
    [op, [[2, 2, 4, 4], [2, 2, 1, 1]], { strides: [2, 2], auto_pad: 'SAME_UPPER' }],
  ]),
  ...[[5, 6], [8, 4], [11, 12]].map((output_shape) => ['ConvTranspose', [[1, 2, 3, 3], [2, 1, 3, 2]], { strides: [2, 2], output_shape }]),
  ['ConvTranspose', [[1, 2, 4], [2, 1, 3]], { output_shape: [5] }],
  ...[[1, 1], [2, 3]].map((strides) => ['ConvTranspose', [[1, 2, 3, 3], [2, 1, 3, 2], [1]], { strides, pads: [-2, 1, 0, -1] }]),
  ['Conv', [[2, 2, 0], [2, 2, 3]], {}, { known: [0] }],
  ['ConvTranspose', [[1, 1, 0, 0], [1, 1, 2, 2]], {}, { known: [0] }],

  ...forEach('AveragePool MaxPool LpPool', (op) => [
    ...windows(10).map(({ image, attributes }, i) => {
      const own = { AveragePool: { count_include_pad: (i >> 1) % 2 }, MaxPool: { storage_order: i % 2 }, LpPool: { p: 1 + (i % 4) } }[op];
      return [op, [[2, 2, ...image]], { ...attributes, ...own, ceil_mode: attributes.pads ? i % 2 : 0 }, { half: op !== 'MaxPool' }];
    }),
    [op, [[1, 2, 5, 6]], { kernel_shape: [2, 3], strides: [2, 3] }],
    [op, [[1, 2, 2, 6]], { kernel_shape: [3, 3], strides: [3, 3] }],
    [op, [[1, 2, 4]], { kernel_shape: [3], strides: [2], dilations: [2] }],
    [op, [[1, 2, 5, 7]], { kernel_shape: [2, 3], strides: [2, 3], pads: [0, 1, 0, 0], ceil_mode: 1 }],
    [op, [[1, 2, 4, 4]], { kernel_shape: [3, 3], pads: [1, 1, 1, 1] }, { outputs: op === 'MaxPool' ? 2 : 1 }],
  ]),
  ['AveragePool', [[1, 1, 3]], { kernel_shape: [2], pads: [3, 0] }],
  ['LpPool', [at([0, 0, 1, 0], [1, 1, 4])], { kernel_shape: [2], p: 3 }, { corner: true }],
  ['MaxUnpool', [[1, 1, 2, 2], ints([5, 2, 8, 15], [1, 1, 2, 2])], { kernel_shape: [2, 2], strides: [2, 2] }],
  ['MaxUnpool', [[1, 1, 3], ints([1, 1, 3], [1, 1, 3]), ints([1, 1, 5])], { kernel_shape: [2] }],
  ['Col2Im', [[2, 8, 6], ints([3, 4]), ints([2, 2])]],
  ['Col2Im', [[1, 4, 3], ints([6]), ints([2])], { strides: [2], dilations: [2], pads: [1, 1] }],
  ['CausalConvWithState', [[2, 3, 4], [3, 1, 3]], {}, { outputs: 2, known: [1] }],
  ['CausalConvWithState', [[2, 3, 1], [3, 1, 3], [3], [2, 3, 2]], { activation: 'silu' }, { outputs: 2, known: [1] }],
  ['com.microsoft.CausalConvWithState', [[2, 3, 4], [3, 1, 3]], { dilation: 2 }, { outputs: 2, known: [1] }],
  ['com.microsoft.CausalConvWithState', [[2, 3, 2, 2], [4, 1, 3], [4], [2, 2, 2, 2]], { channels_last: 1, activation: 'silu' }, { outputs: 2, known: [1] }],
];
