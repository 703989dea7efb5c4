// A model on the GPU, as an app uses it.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { load } from 'weftnn';
import * as ort from 'weftnn/ort';
import { root } from '../../scripts/process.mjs';
import { affine, affineFeeds, affineResults, expectFailure, floats, liveBytes, withModel } from '../api/support.js';
import { folders } from '../generate/tiny.js';
import { build, named, op } from '../passes/expressions.js';
import { expectClose, expectCloseToScale } from '../support/compare.js';
import { node, model as onnxModel, tensorOf } from '../support/onnx.js';
import { runNative } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { gpu } from '../support/webgpu.js';
import { callsOf, gpuBytes, onBareDevice } from './support.js';

const onGpu = onBareDevice();
const random = rng(3);
const weights = random.tensor([512, 512]);
const layer = build(named('y', op.Tanh(op.MatMul('x', named('w', weights)))), { x: ['rows', 512] });
const withTrip = build(named('y', op.Neg(named('det', op.Det(named('square', op.Exp('x')))))), { x: [3, 3] });
const rowsOf = (count) => ({ x: random.tensor([count, 512], 'float32', { min: -0.1, max: 0.1 }) });

afterEach(async () => expect(await gpuBytes()).toBe(0));

describe('the option device', () => {
  test('is the CPU by default', () =>
    withModel(affine, {}, async (model) => {
      expect(model.device).toBe('cpu');
      expect((await model.plan()).map(({ device }) => device)).toEqual(['cpu']);
    }));

  test("takes any adapter for 'webgpu', and only hardware for 'auto'", async () => {
    await withModel(affine, { device: 'webgpu' }, async (model) => {
      expect(model.device).toBe('webgpu');
      expectClose(await model.run(affineFeeds), affineResults);
    });
    const { isFallbackAdapter } = (await gpu.requestAdapter()).info;
    await withModel(affine, { device: 'auto' }, (model) =>
      expect(model.device).toBe(isFallbackAdapter ? 'cpu' : 'webgpu'),
    );
  });

  test('refuses what cannot work', async () => {
    await expectFailure(load(affine, { device: 'cuda' }), 'invalid-input', /device.*cuda/);
    await expectFailure(load(affine, { ...onGpu, worker: true }), 'invalid-input', /cannot go to the worker/);
    await withModel(affine, onGpu, (model) =>
      expectFailure(() => model.runSync(affineFeeds), 'unsupported', /use run/),
    );
    await withModel(affine, {}, (model) =>
      expectFailure(model.run(affineFeeds, { resident: ['y'] }), 'invalid-input', /on the GPU/),
    );
  });
});

test('the plan shows a trip to the CPU, and its reason', () =>
  withModel(withTrip.bytes, onGpu, async (model) => {
    expect(await model.plan()).toMatchObject([
      { op: 'Exp', device: 'webgpu' },
      { op: 'Det', device: 'cpu', reason: 'no shader', waitsFor: ['square'] },
      { op: 'Neg', device: 'webgpu' },
    ]);
    expectCloseToScale(await model.run(withTrip.feeds), await runNative(withTrip.bytes, withTrip.feeds));
  }));

test('weights leave the heap, and come back to be saved or read', async () => {
  const saved = await withModel(layer.bytes, {}, (model) => model.save({ format: 'onnx' }));
  const before = await liveBytes();
  await withModel(layer.bytes, onGpu, async (model) => {
    expect((await liveBytes()) - before).toBeLessThan(weights.data.byteLength / 10);
    expect(await gpuBytes()).toBeGreaterThan(weights.data.byteLength);
    expect(Buffer.compare(await model.save({ format: 'onnx' }), saved)).toBe(0);
    expectClose((await model.run({}, { outputs: ['w'] })).w, weights, { rtol: 0, atol: 0 });
  });
});

test('a warm run makes nothing, and a new length compiles nothing', () =>
  withModel(layer.bytes, onGpu, async (model) => {
    const { device } = onGpu;
    await model.run(rowsOf(9));
    for (const method of ['createBuffer', 'createBindGroup']) {
      expect(await callsOf(device, method, () => model.run(rowsOf(9)))).toEqual([]);
    }
    for (const feeds of [1, 5, 70, 1100].map(rowsOf)) {
      const expected = await runNative(layer.bytes, feeds);
      const run = async () => expectCloseToScale(await model.run(feeds), expected);
      expect(await callsOf(device, 'createShaderModule', run)).toEqual([]);
    }
  }));

test('overlapping runs of two models get their own results', async () => {
  const feeds = [1, 7, 3, 20].map(rowsOf);
  const expected = await Promise.all(feeds.map((each) => runNative(layer.bytes, each)));
  await withModel(layer.bytes, onGpu, (first) =>
    withModel(layer.bytes, onGpu, async (second) => {
      expectCloseToScale(await Promise.all(feeds.map((each, i) => [first, second][i % 2].run(each))), expected);
    }),
  );
});

describe('a tensor on the GPU', () => {
  test('outlives its model, and feeds another', async () => {
    const feeds = rowsOf(4);
    const once = await runNative(layer.bytes, feeds);
    const { y } = await withModel(layer.bytes, onGpu, (model) => model.run(feeds, { resident: ['y'] }));
    expect(y).toMatchObject({ dtype: 'float32', shape: [4, 512] });
    expectCloseToScale(await y.read(), once.y);
    const twice = await withModel(layer.bytes, onGpu, (model) => model.run({ x: y }));
    expectCloseToScale(twice, await runNative(layer.bytes, { x: once.y }));
    await withModel(layer.bytes, {}, (model) => expectFailure(model.run({ x: y }), 'invalid-input', /is on the GPU/));
    y.dispose();
    await expectFailure(y.read(), 'disposed', /tensor/);
    await withModel(layer.bytes, onGpu, (model) => expectFailure(model.run({ x: y }), 'disposed', /"x" was disposed/));
  });

  test.each(['float16', 'uint8', 'bool', 'int32', 'int64'])('of %s has the layout of its data', async (dtype) => {
    const x = random.tensor([3, 5], dtype);
    const { bytes } = build(named('y', op.Transpose('x')), { x }, { feeds: { x } });
    await withModel(bytes, onGpu, async (model) => {
      const [{ y: expected }, { y }] = [await model.run({ x }), await model.run({ x }, { resident: ['y'] })];
      expectClose(await y.read(), expected, { rtol: 0, atol: 0 });
      y.dispose();
    });
  });

  test("may be in the app's own buffer", () =>
    withModel(affine, onGpu, async (model) => {
      const [COPY_SRC, COPY_DST] = [4, 8];
      const { device } = onGpu;
      const feed = (size, usage) => {
        const buffer = device.createBuffer({ size, usage });
        device.queue.writeBuffer(buffer, 0, affineFeeds.x.data, 0, size / 4);
        return { x: { ...floats(1, 2), buffer } };
      };
      expectClose(await model.run(feed(8, COPY_SRC | COPY_DST)), affineResults);
      await expectFailure(model.run(feed(8, COPY_DST)), 'invalid-input', /COPY_SRC/);
      await expectFailure(model.run(feed(4, COPY_SRC | COPY_DST)), 'invalid-input', /4 bytes: expected 8/);
    }));
});

test("a stream's state can be read, truncated and forked", async () => {
  const bytes = onnxModel({
    nodes: [
      node('Concat', ['past', 'x'], 'present', { axis: 2 }),
      node('ReduceSum', ['present'], 'y', { keepdims: 0 }),
    ],
    inputs: { x: floats(1, 1, 1, 2), past: floats(1, 1, 'past', 2) },
    outputs: { y: floats(), present: floats(1, 1, 'total', 2) },
  });
  const add = async (stream, value) => (await stream.run({ x: tensorOf([value, 0], [1, 1, 1, 2]) })).y.data[0];
  await withModel(bytes, onGpu, async (model) => {
    const stream = await model.stream({ carry: { present: 'past' } });
    for (const value of [1, 2, 4]) await add(stream, value);
    const fork = await stream.fork();
    await stream.truncate(2);
    expect([await add(stream, 8), await add(fork, 16), await add(stream, 32)]).toEqual([11, 23, 43]);
    expect([...(await fork.state()).past.data]).toEqual([1, 0, 2, 0, 4, 0, 16, 0]);

    const { present } = await model.run(
      { x: tensorOf([64, 0], [1, 1, 1, 2]), ...(await stream.state()) },
      { resident: ['present'] },
    );
    const resumed = await model.stream({ carry: { present: 'past' }, initial: { past: present } });
    present[Symbol.dispose]();
    expect(await add(resumed, 128)).toBe(235);
  });
});

test('the profiler times each operator where it ran', () =>
  withModel(withTrip.bytes, { device: 'webgpu' }, async (model) => {
    const { calls } = await model.profile(withTrip.feeds);
    expect(calls.map(({ op, device }) => `${op} ${device}`)).toEqual(['Exp webgpu', 'Det cpu', 'Neg webgpu']);
    expect(calls[0].ms).toBeGreaterThan(0);
  }));

describe('in another process', () => {
  const dir = folders()({ 'trip.onnx': withTrip.bytes, 'affine.onnx': affine });
  const withDawn = ['--import', join(root, 'tests', 'support', 'webgpu.js')];
  const cli = (flags, line) =>
    spawnSync(process.execPath, [...flags, join(root, 'dist', 'cli', 'main.js'), ...line.split(' ')], {
      cwd: dir,
      encoding: 'utf8',
      env: process.env,
    });

  test('the command shows the trips, and runs a model', () => {
    expect(cli(withDawn, 'inspect trip.onnx --device webgpu').stdout).toMatch(/Trips to the CPU\s+Det +det +no shader/);
    expect(cli(withDawn, 'inspect affine.onnx --device webgpu').stdout).toMatch('No trips to the CPU');
    expect(cli(withDawn, 'profile affine.onnx --device webgpu')).toMatchObject({
      status: 0,
      stdout: expect.stringMatching('MatMul'),
    });
  });

  test('a host without WebGPU says what it lacks', () => {
    const { status, stderr } = cli([], 'inspect affine.onnx --device webgpu');
    expect([status, stderr]).toEqual([1, expect.stringMatching(/cannot use WebGPU.*the package "webgpu"/)]);
    expect(cli([], 'inspect affine.onnx --device auto').status).toBe(0);
  });
});

test('weftnn/ort keeps outputs on the GPU, and takes them back', async () => {
  const options = { executionProviders: [{ name: 'webgpu', ...onGpu }, 'wasm'], preferredOutputLocation: 'gpu-buffer' };
  const session = await ort.InferenceSession.create(layer.bytes, options);
  const feeds = rowsOf(2);
  const { y: once } = await session.run({ x: new ort.Tensor(feeds.x.data, feeds.x.shape) });
  const { y: twice } = await session.run({ x: once });
  expect(twice.location).toBe('gpu-buffer');
  expect(() => twice.data).toThrow(/getData/);
  const expected = await runNative(layer.bytes, { x: (await runNative(layer.bytes, feeds)).y });
  expectCloseToScale({ ...floats(2, 512), data: await twice.getData(true) }, expected.y);
  once.dispose();
  await session.release();
});
