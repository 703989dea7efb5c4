// Each case runs on weftnn/ort and on onnxruntime-node, which must give the same result or the same class of error.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runInThisContext } from 'node:vm';
import * as named from 'weftnn/ort';
import { model, node, tensorOf } from '../support/onnx.js';
import { dataOf, modelWithData } from '../web/file-server.js';

const host = runInThisContext('globalThis');
const native = host.process.getBuiltinModule('node:module').createRequire(import.meta.url)('onnxruntime-node');
const ours = named.default;

const type = (dtype, shape) => ({ dtype, shape });
const bytes = model({
  nodes: [node('Add', ['x', 'w'], ['inner']), node('Relu', ['inner'], ['y']), node('Neg', ['n'], ['z'])],
  inputs: { x: type('float32', ['batch', 2]), n: type('int64', [null]) },
  initializers: { w: tensorOf([1, -5]) },
  outputs: { y: type('float32', ['batch', 2]), z: type('int64', [2]) },
});
const folder = mkdtempSync(join(tmpdir(), 'weftnn-ort-'));
const path = join(folder, 'model.onnx');
writeFileSync(path, bytes);
afterAll(() => rmSync(folder, { recursive: true }));

function plain(value) {
  if (ArrayBuffer.isView(value)) return [value[Symbol.toStringTag], ...Array.from(value, String)];
  if (Array.isArray(value)) return Array.from(value, plain);
  if (typeof value !== 'object' || value === null) return value;
  const { type, dims, size, location } = value;
  const fields = dims ? { type, dims, size, location, data: value.data } : value;
  return Object.fromEntries(Object.entries(fields).map(([key, item]) => [key, plain(item)]));
}

const PRELUDE = `
  const { Tensor, InferenceSession } = ort;
  const bytes = Uint8Array.from(file);
  const create = (...args) => InferenceSession.create(...args).then((session) => (sessions.push(session), session));
  const open = (options) => create(path, { logSeverityLevel: 4, intraOpNumThreads: 1, ...options });
  const feeds = { x: new Tensor('float32', [1, 2, 3, 9], [2, 2]), n: new Tensor('int64', [4, 5]) };
  const run = async (...args) => (await open()).run(...args);`;

/** The code is compiled in the main realm, since onnxruntime tests typed arrays with `instanceof`. */
async function outcome(ort, code) {
  const sessions = [];
  const compiled = runInThisContext(`async (ort, path, file, sessions) => { ${PRELUDE} return ${code}; }`);
  try {
    return { value: plain(await compiled(ort, path, bytes, sessions)) };
  } catch (error) {
    return { error: ['TypeError', 'RangeError', 'ReferenceError'].includes(error.name) ? error.name : 'Error' };
  } finally {
    await Promise.allSettled(sessions.map((session) => session.release()));
  }
}

test.each([
  `new Tensor('float32', [1.5, 2])`,
  `new Tensor('int64', [1, 2n, true], [3, 1])`,
  `new Tensor('uint8', [257, -1])`,
  `new Tensor('bool', [true, false])`,
  `new Tensor('float64', [7], [])`,
  `new Tensor('float32', [], [2, 0])`,
  `new Tensor('float16', new Uint16Array([0, 0x3c00]).subarray(1))`,
  `new Tensor('float16', [0.1])`,
  `new Tensor('int4', new Uint8Array(2), [3])`,
  `new Tensor('string', ['a', 'b'], [1, 2])`,
  `[['a'], [true], new Uint8ClampedArray(1), new Uint16Array(1), new BigInt64Array(1)].map((data) => new Tensor(data))`,
  `new Tensor(new Int32Array(6), [2, 3]).reshape([6, 1])`,
  `feeds.x.reshape([4]).data === feeds.x.data`,
  `feeds.x.getData()`,
  `(feeds.x.dispose(), feeds.x.location)`,
  `structuredClone(feeds.x).cpuData`,
  `run(feeds)`,
  `run(feeds, { logSeverityLevel: 4, tag: 'a' })`,
  `run(feeds, ['z'])`,
  `run(feeds, ['z', 'y', 'z'], {})`,
  `run(feeds, { y: null, unknown: null })`,
  `run(feeds, { z: new Tensor('int64', [0, 0]), y: null })`,
  `run({ ...feeds, inner: new Tensor('float32', [0, 0, 0, 0], [2, 2]) })`,
  `run({ ...feeds, x: Object.assign(new Tensor('float32', [1, 7]), { dims: [1, 2] }) })`,
  `run(feeds).then(({ y }) => y instanceof Tensor)`,
  `open().then((s) => Promise.all([s.run(feeds), new Proxy(s, {}).run(feeds)]))`,
  `open().then((s) => [s.inputNames, s.outputNames, s.inputMetadata[0], s.outputMetadata])`,
  `open({ freeDimensionOverrides: { batch: 2, unused: 3 } }).then((s) => s.run(feeds))`,
  `open({ executionProviders: ['cpu'], graphOptimizationLevel: 'disabled', enableMemPattern: false }).then((s) => s.run(feeds))`,
  `open().then((s) => Object.assign(s, { config: 1 }).config)`,
  `create(bytes).then((s) => s.run(feeds))`,
  `create(bytes.buffer, { intraOpNumThreads: 0 }).then((s) => s.run(feeds))`,
  `create(Uint8Array.from([9, 9, ...bytes, 9]).buffer, 2, bytes.length, {}).then((s) => s.run(feeds))`,
])('gives the same for %s', async (code) => {
  const expected = await outcome(native, code);
  expect(expected).toHaveProperty('value');
  expect(await outcome(ours, code)).toEqual(expected);
});

test.each([
  `new Tensor('float32', [1, 2], [3])`,
  `new Tensor('float32', new Int32Array(1))`,
  `new Tensor('bool', new Uint8ClampedArray(1))`,
  `new Tensor('complex64', [1])`,
  `new Tensor('int4', [1, 2])`,
  `new Tensor('string', 'a')`,
  `new Tensor([1, 2])`,
  `new Tensor([])`,
  `new Tensor('float32', [1], [-1])`,
  `new Tensor('float32', [1], [0.5])`,
  `new Tensor('float32', [1], 1)`,
  `(feeds.x.dispose(), feeds.x.data)`,
  `run(null)`,
  `run(feeds.x)`,
  `run({ x: feeds.x })`,
  `run({ ...feeds, n: feeds.x })`,
  `run({ ...feeds, x: feeds.x.reshape([1, 4]) })`,
  `run(feeds, [])`,
  `run(feeds, [1])`,
  `run(feeds, ['inner'])`,
  `run(feeds, null)`,
  `run(feeds, feeds.x)`,
  `run(feeds, ['y'], 1)`,
  `run(feeds, { z: new Tensor('int64', [0, 0, 0]) })`,
  `open().then(async (s) => (await s.release(), s.run(feeds)))`,
  `open().then(async (s) => (await s.handler.dispose(), s.run(feeds)))`,
  `create(path, 1)`,
  `create(path + '.missing')`,
  `create(bytes.buffer, 1, bytes.length)`,
  `create(bytes.subarray(0, 20))`,
])('refuses %s alike', async (code) => {
  const expected = await outcome(native, code);
  expect(expected).toHaveProperty('error');
  expect(await outcome(ours, code)).toEqual(expected);
});

test('takes a tensor of dims [1] for a scalar input', async () => {
  const nodes = [node('Mul', ['x', 'n'], ['y'])];
  const file = model({
    nodes,
    inputs: { x: type('int64', [2]), n: type('int64', []) },
    outputs: { y: type('int64', [2]) },
  });
  const code = `create(Uint8Array.of(${file.join()})).then((s) => s.run({ x: feeds.n, n: new Tensor('int64', [3]) }))`;
  expect(await outcome(ours, code)).toEqual({ value: (await outcome(native, code)).value });
});

test.each([[[]], [[1]], [[1, 1]], [[3]]])('keeps the dims %j of a tensor for a scalar input', async (dims) => {
  const nodes = [node('Neg', ['n'], ['y']), node('Unsqueeze', ['y', 'axes'], ['z'])];
  const initializers = { axes: tensorOf([0], [1], 'int64') };
  const outputs = { y: type('float32', []), z: type('float32', [1]) };
  const file = model({ nodes, initializers, inputs: { n: type('float32', []) }, outputs });
  const n = `new Tensor('float32', new Float32Array(${dims[0] ?? 1}).fill(2), [${dims}])`;
  const code = `create(Uint8Array.of(${file.join()}), { logSeverityLevel: 4 })
    .then(async (s) => [s.inputMetadata, s.outputMetadata, await s.run({ n: ${n} })])`;
  expect(await outcome(ours, code)).toEqual({ value: (await outcome(native, code)).value });
});

test.each([1.5, 0, -1, Number.NaN, '2', null])('takes %p for env.wasm.numThreads', async (numThreads) => {
  ours.env.wasm.numThreads = numThreads;
  const result = await outcome(ours, 'create(bytes).then((s) => s.run(feeds))');
  delete ours.env.wasm.numThreads;
  expect(result).toEqual(await outcome(native, 'run(feeds)'));
});

test.each([false, true])('ignores an unknown dimension for a Response, with worker %s', async (worker) => {
  const options = { freeDimensionOverrides: { batch: 2, unknown: 3 }, weftnn: { worker } };
  const session = await ours.InferenceSession.create(new Response(bytes), options);
  expect(session.inputMetadata[0].shape).toEqual([2, 2]);
  await session.release();
});

test('has the same exports by name, by default and under the subpaths of onnxruntime-web', async () => {
  expect({ ...named }).toEqual({ ...ours, default: ours });
  for (const subpath of ['wasm', 'webgpu']) expect((await import(`weftnn/ort/${subpath}`)).default).toBe(ours);
});

test('fills and returns a tensor given for an output, and takes the tensors of onnxruntime-common', async () => {
  const session = await ours.InferenceSession.create(path);
  const z = new ours.Tensor('int64', [0, 0]);
  const feeds = { x: new native.Tensor('float32', [0, 0], [1, 2]), n: new native.Tensor('int64', [4, 5]) };
  expect((await session.run(feeds, { z })).z).toBe(z);
  expect(Array.from(z.data, Number)).toEqual([-4, -5]);
  await expect(session.run(feeds, { terminate: true })).rejects.toThrow(/terminate/);
  await expect(session.run(feeds, { activeLoraAdapters: [{}] })).rejects.toThrow(/activeLoraAdapters/);
  await session.release();
});

test('takes external data as bytes, a Blob or a path', async () => {
  writeFileSync(join(folder, 'elsewhere.bin'), dataOf(3));
  for (const data of [dataOf(3), new Blob([dataOf(3)]), join(folder, 'elsewhere.bin')]) {
    const session = await ours.InferenceSession.create(modelWithData('w.bin'), {
      externalData: [{ path: './w.bin', data }],
    });
    expect((await session.run({})).y.data[0]).toBe(3);
    await session.release();
  }
});

test("passes on weftnn's own options, a session's before those of env", async () => {
  ours.env.weftnn.dims = { batch: 5 };
  for (const [options, batch] of [
    [{}, 5],
    [{ weftnn: { dims: { batch: 6 } } }, 6],
  ]) {
    const session = await ours.InferenceSession.create(path, options);
    expect(session.inputMetadata[0].shape).toEqual([batch, 2]);
    await session.release();
  }
  ours.env.weftnn = {};
});
