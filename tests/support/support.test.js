// The helpers decide whether other tests pass, so they are themselves checked, against onnxruntime and known values.
import { expectClose, expectCloseToScale } from './compare.js';
import { DTYPES } from './dtypes.js';
import { runNative } from './native.js';
import {
  decodeTensor,
  encodeMessage,
  float,
  graph,
  model,
  node,
  operatorModel,
  tensorOf,
  toTensorProto,
  valuesOf,
} from './onnx.js';
import { rng } from './random.js';

async function native(...args) {
  const { bytes, feeds } = operatorModel(...args);
  return (await runNative(bytes, feeds)).y0;
}

describe('tensors', () => {
  test.each(Object.keys(DTYPES))('%s survives TensorProto', (dtype) => {
    const tensor = rng(1).tensor([3, 5], dtype);
    expect(decodeTensor(encodeMessage('TensorProto', toTensorProto(tensor)))).toEqual(tensor);
  });

  test.each(['float16', 'bfloat16', 'float8e4m3fn', 'float8e4m3fnuz', 'float8e5m2', 'float8e5m2fnuz', 'int4', 'uint4'])(
    'every code of %s has the value that onnxruntime gives it',
    async (dtype) => {
      const { array, bits = 8 } = DTYPES[dtype];
      const data = array.from({ length: 256 ** array.BYTES_PER_ELEMENT }, (_, i) => i);
      const codes = { dtype, shape: [(data.length * 8) / bits], data };
      const expected = await native('Cast', [codes], { to: 1 }, { constants: [0] });
      expectClose(tensorOf(valuesOf(codes)), expected, { rtol: 0, atol: 0 });
    },
  );

  test('float16 is rounded as onnxruntime rounds it', async () => {
    const values = [0, -0, 1e-8, 3e-8, 6e-5, 2049, 2051, 65519, 65520, 1e9, -Infinity, ...rng(2).tensor([500]).data];
    const expected = await native('Cast', [tensorOf(values)], { to: 10 });
    expect(tensorOf(values, undefined, 'float16')).toEqual(expected);
  });

  test.each(['float32', 'float16', 'float64', 'int8', 'uint16', 'int64', 'uint64', 'bool', 'string'])(
    '%s passes through onnxruntime',
    async (dtype) => {
      const tensor = rng(3).tensor([2, 3], dtype);
      expect(await native('Identity', [tensor])).toEqual(tensor);
    },
  );
});

describe('models', () => {
  test('attributes take their types from their values', async () => {
    expectClose(await native('LeakyRelu', [tensorOf([-1, 3])], { alpha: float(2) }), tensorOf([-2, 3]));
    const ints = [-1n, 2n ** 63n - 1n];
    expectClose(await native('Constant', [], { value_ints: ints }), tensorOf(ints, [2], 'int64'));
    expectClose(await native('com.microsoft.Gelu', [tensorOf([1])]), tensorOf([0.8413447]));
  });

  test('subgraphs and functions run', async () => {
    const branch = (op) => graph({ nodes: [node(op, ['x'], ['out'])], outputs: ['out'] });
    const feeds = { c: tensorOf([1], [], 'bool'), x: tensorOf([1, 2]) };
    const bytes = model({
      nodes: [node('If', ['c'], ['y'], { then_branch: branch('local.Twice'), else_branch: branch('Neg') })],
      inputs: feeds,
      outputs: ['y'],
      functions: [
        { name: 'Twice', domain: 'local', inputs: ['a'], outputs: ['b'], nodes: [node('Add', ['a', 'a'], ['b'])] },
      ],
    });
    expectClose(await runNative(bytes, feeds), { y: tensorOf([2, 4]) });
  });
});

describe('expectClose', () => {
  const one = tensorOf([1]);
  test.each([
    ['a value', tensorOf([1.001]), one],
    ['a shape', tensorOf([1], []), one],
    ['a dtype', tensorOf([1], [1], 'float64'), one],
    ['NaN', tensorOf([NaN]), one],
    ['a number for infinity', one, tensorOf([Infinity])],
    ['short data', { ...one, data: new Float32Array(0) }, one],
    ['the last bit of an int64', tensorOf([2n ** 62n + 1n], [1], 'int64'), tensorOf([2n ** 62n], [1], 'int64')],
    ['a missing output', {}, { y: one }],
    ['a longer sequence', [one, one], [one]],
    ['a value in a map', new Map([['a', 0.5]]), new Map([['a', 0.6]])],
    ['an empty optional', null, one],
  ])('notices %s', (_, actual, expected) => {
    expect(() => expectClose(actual, expected)).toThrow(/expected/);
  });

  test('measures against the scale when asked to', () => {
    expectCloseToScale(tensorOf([1000, 0.05, NaN]), tensorOf([1000, 0, NaN]));
    expect(() => expectCloseToScale(tensorOf([1000, 0.2]), tensorOf([1000, 0]))).toThrow(/1 of 2 elements/);
  });
});
