import { tensor } from 'weftnn';
import { tensorOf } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { expectFailure } from './support.js';

test.each([
  ['a number', [2.5], tensorOf([2.5], [])],
  [
    'nested arrays',
    [
      [
        [1, 2],
        [3, 4],
      ],
    ],
    tensorOf([1, 2, 3, 4], [2, 2]),
  ],
  ['rows that are typed arrays', [[Float32Array.of(1), Float32Array.of(2)]], tensorOf([1, 2], [2, 1])],
  [
    'a flat array and a shape',
    [
      [1, 2, 3, 4],
      [1, 4],
    ],
    tensorOf([1, 2, 3, 4], [1, 4]),
  ],
  ['empty rows', [[[], []]], tensorOf([], [2, 0])],
  ['bigints', [[1n, -(2n ** 63n)]], tensorOf([1n, -(2n ** 63n)], [2], 'int64')],
  ['numbers as int64', [[1, 2 ** 53 - 1], [2], 'int64'], tensorOf([1n, 2n ** 53n - 1n], [2], 'int64')],
  ['an Int32Array as int64', [Int32Array.of(-1, 7), undefined, 'int64'], tensorOf([-1, 7], [2], 'int64')],
  ['booleans', [[true, false]], tensorOf([1, 0], [2], 'bool')],
  ['strings', [[['a'], ['']]], tensorOf(['a', ''], [2, 1], 'string')],
  ['one string', ['word'], tensorOf(['word'], [], 'string')],
  ['an odd count of int4', [[-8, 7, -1], [3], 'int4'], tensorOf([-8, 7, -1], [3], 'int4')],
  ['uint2', [[3, 0, 1, 2, 3], [5], 'uint2'], tensorOf([3, 0, 1, 2, 3], [5], 'uint2')],
])('takes %s', (_, args, expected) => {
  expect(tensor(...args)).toEqual(expected);
});

test.each([
  ['float32', Float32Array],
  ['float64', Float64Array],
  ['int8', Int8Array],
  ['uint8', Uint8Array],
  ['uint8', Uint8ClampedArray],
  ['int16', Int16Array],
  ['uint16', Uint16Array],
  ['int32', Int32Array],
  ['uint32', Uint32Array],
  ['int64', BigInt64Array],
  ['uint64', BigUint64Array],
])('a typed array of %s is not copied', (dtype, Class) => {
  const data = new Class(3);
  expect(tensor(data)).toMatchObject({ dtype, shape: [3] });
  expect(tensor(data).data).toBe(data);
});

test('the shape is copied', () => {
  const shape = [2];
  expect(tensor([1, 2], shape).shape).not.toBe(shape);
});

test('numbers round to float16 as the host rounds them', () => {
  const random = rng(1);
  const values = [
    0,
    -0,
    2049,
    2051,
    65504,
    65519.9,
    65520,
    1e300,
    -Infinity,
    2 ** -24,
    2 ** -25,
    1.5 * 2 ** -24,
    5e-324,
  ];
  for (let i = 0; i < 2000; i++) values.push(random.float(-1, 1) * 2 ** random.int(-27, 17));
  const halves = Float16Array.from(values);
  expect(tensor(values, undefined, 'float16').data).toEqual(new Uint16Array(halves.buffer));
  expect(tensor(halves)).toEqual({ dtype: 'float16', shape: [values.length], data: new Uint16Array(halves.buffer) });
});

test('numbers round to bfloat16, ties to even', () => {
  const { data } = tensor([1, 257, 259, -Infinity, 3.4e38, Number.NaN], undefined, 'bfloat16');
  expect([...data]).toEqual([0x3f80, 0x4380, 0x4382, 0xff80, 0x7f80, 0x7fc0]);
});

test.each([
  [[[[1, 2], [3]]], /differ in length/],
  [[[1, [2]]], /differ in length/],
  [
    [
      [1, 2, 3],
      [2, 2],
    ],
    /shape \[2, 2\], but data of length 3: expected 4/,
  ],
  [[[1], [-1]], /whole numbers/],
  [[[1], [0.5, 2]], /whole numbers/],
  [[[1], 'int32'], /"int32" as its shape/],
  [[[1], [1], 'float'], /dtype "float": expected one of float32/],
  [[[256], [1], 'uint8'], /256 is not a value of uint8/],
  [[[1.5], [1], 'int32'], /1.5 is not a value of int32/],
  [[[2 ** 53], [1], 'int64'], /is not a value of int64/],
  [[[-1n], [1], 'uint64'], /is not a value of uint64/],
  [[[1, 'a']], /element 1 is "a"/],
  [[[1, null]], /element 1 is null/],
  [[undefined], /undefined/],
  [[new ArrayBuffer(4)], /ArrayBuffer/],
  [[[1], [1], 'float8e5m2'], /Uint8Array of its bits/],
])('refuses bad arguments (%#)', (args, message) => expectFailure(() => tensor(...args), 'invalid-input', message));
