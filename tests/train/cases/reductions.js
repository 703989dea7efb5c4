import { at, forEach, int, ints, positive } from './inputs.js';

const CORNER = { corner: true };

// biome-ignore format: a table
export const REDUCTIONS = [
  ...forEach('Sum Mean Max Min Prod SumSquare L1 L2 LogSum LogSumExp', (kind) => {
    const [op, x] = [`Reduce${kind}`, kind === 'LogSum' ? positive([2, 3, 2]) : [2, 3, 2]];
    return [
      [op, [x], { keepdims: 0 }],
      [op, [x, ints([1])]],
      [op, [x, ints([-1, 0])], { keepdims: 0 }],
      [op, [x, ints([])], { keepdims: 0 }],
      [op, [x], { keepdims: 0, noop_with_empty_axes: 1 }],
    ];
  }),
  ['ReduceSumSquare', [[2, 3, 2], ints([1, 0, -2])], { keepdims: 0 }],
  ['ReduceSumSquare', [[2, 3, 2], ints([1], [1, 1])], { keepdims: 0 }],
  ['ReduceMean', [[0, 3], ints([1])]],
  ...forEach('ReduceMax ReduceMin', (op) => [[op, [at([1, 1, 3, 3, 2, 2], [2, 3]), ints([1])], {}, CORNER]]),
  ['ReduceProd', [at([0, 2, 3, 0, 0, 2, 1, 2, 3], [3, 3]), ints([1])]],
  ['ReduceL2', [at([0, 0, 1, 2], [2, 2]), ints([1])], {}, CORNER],
  ['ReduceLogSumExp', [at([1000, 1001, -1000])], {}, { half: false }],
  ...forEach('GlobalAveragePool GlobalMaxPool GlobalLpPool', (op) => [[op, [[2, 2, 3]]], [op, [[1, 2, 2, 3]]]]),
  ...[1, 3].map((p) => ['GlobalLpPool', [[2, 2, 3]], { p }]),
  ...forEach('CumSum CumProd', (op) => [0, 1, 2, 3].map((i) => [
    op, [at([2, 0, 3, -1, 0.5, 1.5, 0, 0], [2, 4]), int(i === 0 ? 0 : -1)], { exclusive: i % 2, reverse: i >> 1 },
  ])),
  ...forEach('Softmax LogSoftmax', (op) => [[op, [[2, 5]]], [op, [[2, 3, 2]], { axis: 1 }]]),
  ...forEach('NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss', (op) => forEach('none sum mean', (reduction) => [
    [op, [[3, 4], ints([1, 3, 1])], { reduction }],
    [op, [[2, 3, 2], ints([0, -100, 2, 2], [2, 2], 'int32'), positive([3])], { reduction, ignore_index: -100 }],
    [op, [[3, 4], ints([1, 3, 0])], { reduction, ignore_index: 3 }, { outputs: op.startsWith('Softmax') ? 2 : 1 }],
  ])),
];

// biome-ignore format: a table
export const NORMALIZATION = [
  ['LayerNormalization', [[2, 3, 4], [4], [4]]],
  ['LayerNormalization', [[2, 3, 4], [3, 1]], { axis: 1, epsilon: 0.25 }],
  ['LayerNormalization', [[2, 4], [4], [2, 4]], { stash_type: 11 }, { outputs: 3 }],
  ['LayerNormalization', [[2, 4], [4]], {}, { outputs: 3, used: [2], single: true }],
  ...forEach('RMSNormalization SimplifiedLayerNormalization', (op) => [[op, [[2, 4], [4]]], [op, [[2, 2, 3], [2, 3]], { axis: -2, epsilon: 0.25 }]]),
  ['LayerNormalization', [[2, 4], [4]], { stash_type: 0 }],
  ['SimplifiedLayerNormalization', [[2, 4], [4]], { stash_type: 11 }, { outputs: 2 }],
  ['InstanceNormalization', [[2, 3, 2, 3], [3], [3]], { epsilon: 0.125 }],
  ['InstanceNormalization', [[2, 2, 5], [2], [2]]],
  ['GroupNormalization', [[2, 4, 3], [4], [4]], { num_groups: 2 }],
  ['GroupNormalization', [[2, 6], [6], [6]], { num_groups: 2, epsilon: 0.125 }],
  ...[[2, 3, 2, 2], [5, 3], [5]].flatMap((x) => {
    const list = [x[1] ?? 1];
    const inputs = [x, list, list, list, positive(list)];
    return [
      ['BatchNormalization', inputs, { epsilon: 0.125 }],
      ['BatchNormalization', inputs, { training_mode: 1 }],
      ['BatchNormalization', inputs, { training_mode: 1, momentum: 0.75 }, { outputs: 3 }],
    ];
  }),
  ['com.microsoft.SkipLayerNormalization', [[2, 2, 4], [2, 4], [4], [4], [4]], {}, { outputs: 4, used: [0, 3] }],
  ['com.microsoft.SkipSimplifiedLayerNormalization', [[2, 2, 4], [2, 2, 4], [4], [4]], {}, { outputs: 4, used: [0, 3] }],
  ...forEach('com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization', (op) => [
    [op, [[1, 2, 4], [1, 2, 4], [4]], { epsilon: 0.25 }, { outputs: 4, single: true }],
  ]),
  ['com.microsoft.EmbedLayerNormalization', [ints([1, 1, 3, 0], [2, 2]), null, [4, 5], [3, 5], null, [5], [5]]],
  [
    'com.microsoft.EmbedLayerNormalization',
    [ints([1, 1, 3, 0], [2, 2]), ints([0, 1, 0, 0], [2, 2]), [4, 5], [3, 5], [2, 5], [5], [5], ints([1, 1, 1, 0], [2, 2]), ints([2, 0], [1, 2])],
    {},
    { outputs: 3 },
  ],
  ['LpNormalization', [[2, 3]]],
  ['LpNormalization', [[3, 2]], { p: 1, axis: 0 }],
  ['MeanVarianceNormalization', [[2, 2, 2, 3]]],
  ['MeanVarianceNormalization', [[2, 5]], { axes: [1] }],
  ['LRN', [[2, 5, 2, 2]], { size: 3, alpha: 0.5 }],
  ['LRN', [[2, 3]], { size: 8, alpha: 2.5, beta: 0.5, bias: 1.5 }],
];
