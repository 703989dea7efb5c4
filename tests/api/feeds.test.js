// What goes into a run, and what comes out.
import { runInNewContext } from 'node:vm';
import { tensor } from 'weftnn';
import { DTYPES } from '../support/dtypes.js';
import { graph, model, node, tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { affine, affineFeeds, affineResults, echo, expectFailure, floats, liveBytes, withModel } from './support.js';

const random = rng(1);
const echoed = async (x, type = { dtype: x.dtype }) => (await runWeft(echo(type), { x })).y;

test.each(Object.keys(DTYPES).filter((dtype) => !dtype.startsWith('complex')))('%s goes in and out', async (dtype) => {
  const range = dtype === 'float8e8m0' ? { min: 1, max: 9 } : {};
  for (const shape of [[], [0, 3], [1], [3, 7]]) {
    const x = random.tensor(shape, dtype, range);
    expect(await echoed(x)).toEqual(x);
  }
});

test('strings keep every character', async () => {
  const x = tensor(['', 'a\0b', '\uFEFFmark', 'é漢😀', 'long '.repeat(10_000), `\uFEFF${'long '.repeat(10)}`]);
  expect(await echoed(x)).toEqual(x);
});

test('any byte but zero is true', async () => {
  expect(await echoed({ dtype: 'bool', shape: [3], data: Uint8Array.of(0, 2, 255) })).toEqual(
    tensor([false, true, true]),
  );
});

test.each([
  ['a subarray', 'float32', () => Float32Array.of(9, 1, 2, 9).subarray(1, 3)],
  ['on a SharedArrayBuffer', 'float32', () => Object.assign(new Float32Array(new SharedArrayBuffer(16), 4, 2), [1, 2])],
  ['from another realm', 'float32', () => runInNewContext('Float32Array.of(1, 2)')],
  ['a Uint8ClampedArray', 'uint8', () => Uint8ClampedArray.of(1, 2)],
  ['a Buffer', 'uint8', () => Buffer.from([1, 2])],
  ['a Float16Array', 'float16', () => Float16Array.of(9, 1, 2).subarray(1)],
  ['the bits of float16', 'float16', () => Uint16Array.of(0x3c00, 0x4000)],
])('data may be %s', async (_, dtype, data) => {
  const x = Object.freeze({ dtype, shape: Object.freeze([2]), data: data() });
  expect(await echoed(x)).toEqual(tensorOf([1, 2], [2], dtype));
});

test('sequences, maps and optionals go in and out', async () => {
  const sequence = [tensorOf([1]), tensorOf([2, 3])];
  expect(await echoed(sequence, { sequence: { dtype: 'float32' } })).toEqual(sequence);
  expect(await echoed([], { sequence: { dtype: 'int32' } })).toEqual([]);
  const byName = { key: 'string', value: { dtype: 'float32' } };
  expect(await echoed(new Map([['a', 0.5]]), byName)).toEqual(new Map([['a', 0.5]]));
  expect(await echoed(new Map(), byName)).toEqual(new Map());
  expect(await echoed(new Map([[3, 4]]), { key: 'int64', value: { dtype: 'int64' } })).toEqual(new Map([[3n, 4n]]));
  const optional = { optional: floats(1) };
  expect(await echoed(null, optional)).toBeNull();
  expect(await echoed(sequence[0], optional)).toEqual(sequence[0]);
  expect(await runWeft(echo(optional), {})).toEqual({ y: null });
});

test('names may be anything', async () => {
  for (const [input, output] of [
    ['__proto__', 'constructor'],
    ['0', '__proto__'],
    ['a "b"\\', 'é/😀:0'],
    ['#1', '#0'],
  ]) {
    const bytes = model({
      nodes: [node('Neg', input, output)],
      inputs: [{ name: input, ...floats(1) }],
      outputs: [output],
    });
    expect(Object.entries(await runWeft(bytes, { [input]: tensorOf([1]) }))).toEqual([[output, tensorOf([-1])]]);
  }
});

test('feeds are not changed, and results share nothing', () => {
  const bytes = model({
    nodes: [node('Neg', 'x', 'y'), node('Identity', 'y', 'copy')],
    inputs: { x: floats('n') },
    outputs: ['y', 'copy', 'x', 'w'],
    initializers: { w: tensorOf([5]) },
  });
  const expected = { y: tensorOf([-1]), copy: tensorOf([-1]), x: tensorOf([1]), w: tensorOf([5]) };
  return withModel(bytes, {}, async (loaded) => {
    const x = tensorOf([1]);
    const first = await loaded.run({ x });
    const buffers = [x, ...Object.values(first)].map(({ data }) => data.buffer);
    expect(new Set(buffers).size).toBe(5);
    expect(buffers.map(({ byteLength }) => byteLength)).toEqual([4, 4, 4, 4, 4]);
    // This one makes the heap grow.
    await loaded.run({ x: tensor(new Float32Array(8_000_000)) });
    expect(first).toEqual(expected);
    for (const { data } of Object.values(first)) data.fill(99);
    expect(await loaded.run({ x })).toEqual(expected);
  });
});

test('a wrong feed is named, with what was given and what was expected', () =>
  withModel(affine, {}, async (loaded) => {
    const { x } = affineFeeds;
    const detached = tensorOf([1, 2], [1, 2]);
    detached.data.buffer.transfer();
    const before = await liveBytes();
    for (const [feeds, message] of [
      [{}, /missing input "x" \(float32 \[batch, 2\]\); given: nothing/],
      [{ X: x }, /no input "X": its inputs are "x"/],
      [{ x, extra: x }, /no input "extra"/],
      [{ x: tensorOf([1, 2], [1, 2], 'int64') }, /"x" is int64 \[1, 2\]: expected float32 \[batch, 2\]/],
      [{ x: tensorOf([1, 2]) }, /"x" is float32 \[2\]: expected float32 \[batch, 2\]/],
      [{ x: tensorOf([1, 2], [2, 1]) }, /"x" is float32 \[2, 1\]: expected float32 \[batch, 2\]/],
      [{ x: { ...x, shape: [2, 2] } }, /"x" has the shape \[2, 2\], but data of length 2: expected 4/],
      [{ x: { ...x, data: Float64Array.of(1, 2) } }, /"x" is float32, but its data is a Float64Array/],
      [{ x: { ...x, data: [1, 2] } }, /its data is an Array/],
      [{ x: { type: 'float32', dims: [1, 2], data: x.data } }, /"x" is an Object: expected a tensor/],
      [{ x: detached }, /data of length 0/],
      [{ x: x.data }, /"x" is a Float32Array: expected a tensor/],
      [{ x: [[1, 2]] }, /"x" is an array that holds/],
      [{ x: [x] }, /"x" is .*sequence/],
      [{ x: null }, /"x" is null/],
      [{ x: undefined }, /"x" is undefined/],
      [[x], /feeds is an Array/],
      [new Map([['x', x]]), /feeds is a Map/],
      [undefined, /feeds is undefined/],
    ]) {
      await expectFailure(loaded.run(feeds), 'invalid-input', message);
      await expectFailure(() => loaded.runSync(feeds), 'invalid-input', message);
      expect(await loaded.run(affineFeeds)).toEqual(affineResults);
    }
    await expectFailure(loaded.run({ x: tensorOf([1], Array(13).fill(1)) }), 'limit', /rank 13/);
    expect(await liveBytes()).toBe(before);
  }));

test('a sequence of mixed types is refused', () =>
  expectFailure(echoed([tensor([1]), tensor([1n])], { sequence: { dtype: 'float32' } }), 'invalid-input', /"x"/));

describe.each([true, false])("an operator's failure (optimize: %s)", (optimize) => {
  test('names the node and its input shapes', () => {
    const nodes = [node('MatMul', ['a', 'b'], 'y', {}, { name: 'encoder/fc1' })];
    const bytes = model({ nodes, inputs: { a: floats('m', 'k'), b: floats('l', 'n') }, outputs: ['y'] });
    return withModel(bytes, { optimize }, async (loaded) => {
      const a = tensorOf([1, 2], [1, 2]);
      const error = await expectFailure(loaded.run({ a, b: a }), 'operator-failed', /"encoder\/fc1".*MatMul.*\[1, 2\]/);
      expect(error.node).toBe('encoder/fc1');
      expect(await loaded.run({ a, b: tensorOf([3, 4], [2, 1]) })).toEqual({ y: tensorOf([11], [1, 1]) });
    });
  });

  test('inside a subgraph names both nodes, and holds nothing', () => {
    const branch = graph({ nodes: [node('Gather', ['x', 'i'], 'item', {}, { name: 'pick' })], outputs: ['item'] });
    const nodes = [node('If', 'c', 'y', { then_branch: branch, else_branch: branch }, { name: 'choose' })];
    const feeds = { c: tensor(true), x: tensor([1, 2]), i: tensor(7n) };
    return withModel(model({ nodes, inputs: feeds, outputs: ['y'] }), { optimize }, async (loaded) => {
      const before = await liveBytes();
      expect((await expectFailure(loaded.run(feeds), 'operator-failed', /choose.*pick.*7/)).node).toBe('pick');
      expect(await liveBytes()).toBe(before);
      expect(await loaded.run({ ...feeds, i: tensor(1n) })).toEqual({ y: tensor(2) });
    });
  });
});
