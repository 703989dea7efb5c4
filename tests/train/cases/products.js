import { at, fixed, forEach, ints } from './inputs.js';

const bytes = (count) => Array.from({ length: count }, (_, i) => (i * 89 + 17) % 256);

// biome-ignore format: a table
export const PRODUCTS = [
  ...[
    [[2, 3], [3, 4]], [[3], [3]], [[3], [3, 2]], [[2, 3], [3]], [[2, 2, 3], [3]], [[3], [2, 3, 2]], [[2, 2, 3], [3, 4]],
    [[2, 3], [2, 2, 3, 4]], [[2, 1, 2, 3], [3, 3, 2]], [[1, 2, 3], [2, 3, 2]], [[0, 3], [3, 2]], [[2, 0], [0, 2]],
  ].map((shapes) => ['MatMul', shapes]),
  ...[0, 1].flatMap((transA) => [0, 1].map((transB) => [
    'Gemm',
    [transA ? [3, 2] : [2, 3], transB ? [4, 3] : [3, 4], transA ? [2, 1] : [4]],
    { transA, transB, alpha: 0.5, beta: transB - 0.25 },
  ])),
  ['Gemm', [[2, 3], [3, 4]]],
  ['Gemm', [[2, 3], [3, 4], []], { beta: 0 }],
  ...[
    ['ij,jk->ik', [2, 3], [3, 4]],
    ['bA,Ac', [2, 3], [3, 4]],
    ['bhqd,bhkd->bhqk', [2, 2, 3, 2], [2, 2, 4, 2]],
    ['...ij,...jk->...ik', [2, 1, 2, 3], [3, 3, 2]],
    ['ij->', [2, 3]],
    ['ijk->ki', [2, 3, 2]],
    ['ii', [3, 3]],
    ['iji,j->i', [3, 2, 3], [2]],
    ['iii->i', [2, 2, 2]],
    ['ij,ij->i', [2, 3], [2, 1]],
    ['i,j,k,->ik', [2], [3], [2], []],
  ].map(([equation, ...shapes]) => ['Einsum', shapes, { equation }]),
  ...forEach('Det', (op) => [[op, [[3, 3]]], [op, [[2, 1, 2, 2]]], [op, [[1, 1]]], [op, [at([1, 2, 2, 4], [2, 2])]]]),
  [
    'com.microsoft.MatMulNBits',
    [[2, 2, 32], ints(bytes(48), [3, 2, 8], 'uint8'), fixed([3, 2]), null, null, [3]],
    { K: 32, N: 3, block_size: 16 },
    { single: true },
  ],
  ...[1, 0].map((transB) => [
    'com.microsoft.MatMulBnb4',
    [[2, 2, transB ? 7 : 3], ints(bytes(11), [11], 'uint8'), fixed([2])],
    { K: 7, N: 3, block_size: 16, quant_type: transB, transB },
    { single: true },
  ]),
  ...forEach('sqeuclidean euclidean', (metric) => [['com.microsoft.CDist', [[2, 3], [4, 3]], { metric }]]),
];
