// WebGPU goes on after most failures, and gives zeros. Each must become an error, and leave the engine sound.
import { load } from 'weftnn';
import { expectFailure, withModel } from '../api/support.js';
import { build, op } from '../passes/expressions.js';
import { expectCloseToScale } from '../support/compare.js';
import { runNative } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { gpuBytes, requestBareDevice, withMethod } from './support.js';

const { bytes, feeds } = build(op.Softmax(op.MatMul('x', rng(1).tensor([64, 48]))), { x: ['rows', 64] });
const expected = await runNative(bytes, feeds);
const expectSound = async (model) => expectCloseToScale(await model.run(feeds), expected);

let device;
beforeEach(async () => {
  device = await requestBareDevice();
});
afterEach(async () => {
  device.destroy();
  expect(await gpuBytes()).toBe(0);
});

/** The buffer numbered `failing` is invalid, as one that found no room is. Gives whether `body` came that far. */
async function withShortage(failing, body) {
  const filters = [];
  let count = 0;
  let isShort = false;
  const create = (original, descriptor) => {
    if (count++ !== failing) return original(descriptor);
    isShort = true;
    return original({ ...descriptor, usage: 0 });
  };
  const pop = (original) => {
    const error = original();
    if (filters.pop() !== 'out-of-memory' || !isShort) return error;
    isShort = false;
    return Promise.resolve({ message: 'no room' });
  };
  await withMethod(device, 'createBuffer', create, () =>
    withMethod(
      device,
      'pushErrorScope',
      (original, filter) => filters.push(filter) && original(filter),
      () => withMethod(device, 'popErrorScope', pop, body),
    ),
  );
  return count > failing;
}

/** Tries `action` with each of its buffers failing in turn, and calls `after` each time. */
async function failEachBuffer(action, after) {
  for (let failing = 0; ; failing++) {
    let outcome;
    const attempt = async () => {
      outcome = await action().catch((error) => error);
    };
    if (!(await withShortage(failing, attempt))) return { failures: failing, outcome };
    await expectFailure(Promise.reject(outcome), 'out-of-memory', /no room/);
    await after();
  }
}

test('a load that finds no room fails, and keeps nothing', async () => {
  const { failures, outcome: model } = await failEachBuffer(
    () => load(bytes, { device }),
    async () => expect(await gpuBytes()).toBe(0),
  );
  expect(failures).toBeGreaterThanOrEqual(2);
  await expectSound(model);
  await model.dispose();
});

test('a run that finds no room fails, and the next is right', async () => {
  let model = await load(bytes, { device });
  const { failures } = await failEachBuffer(
    () => model.run(feeds),
    async () => {
      await expectSound(model);
      await model.dispose();
      model = await load(bytes, { device });
    },
  );
  await model.dispose();
  expect(failures).toBeGreaterThanOrEqual(3);
});

test('a rejected shader is an error, and is tried again', () =>
  withModel(bytes, { device }, async (model) => {
    const spoil = (original, { code }) => original({ code: `${code} nonsense` });
    await withMethod(device, 'createShaderModule', spoil, () =>
      expectFailure(model.run(feeds), 'engine-failed', /rejected a shader.*nonsense/s),
    );
    await expectSound(model);
  }));

test.each(['before', 'during'])('a device that is lost %s a run fails it, and the next load works', async (when) => {
  await withModel(bytes, { device: 'webgpu' }, async (model) => {
    await expectSound(model);
    if (when === 'before') model.gpuDevice.destroy();
    const running = model.run(feeds);
    model.gpuDevice.destroy();
    await expectFailure(running, 'device-lost', /loaded again/);
    await expectFailure(model.run(feeds), 'device-lost', /loaded again/);
  });
  await withModel(bytes, { device: 'webgpu' }, expectSound);
});

test('a load right after a loss gets a new device', async () => {
  await withModel(bytes, { device: 'webgpu' }, ({ gpuDevice }) => {
    gpuDevice.destroy();
    return withModel(bytes, { device: 'webgpu' }, expectSound);
  });
});

test('an abort ends a run between two submissions', () => {
  const long = build(op.Softmax(op.Det(op.Softmax('x'))), { x: [2, 3, 3] });
  return withModel(long.bytes, { device }, async (model) => {
    const controller = new AbortController();
    const abort = (original, ...args) => {
      controller.abort('enough');
      return original(...args);
    };
    const run = () => expect(model.run(long.feeds, { signal: controller.signal })).rejects.toBe('enough');
    await withMethod(device, 'createCommandEncoder', abort, run);
    expectCloseToScale(await model.run(long.feeds), await runNative(long.bytes, long.feeds));
  });
});

test('dispose destroys every buffer', async () => {
  const alive = new Set();
  const track = (original, descriptor) => {
    const buffer = original(descriptor);
    const destroy = buffer.destroy.bind(buffer);
    alive.add(Object.assign(buffer, { destroy: () => alive.delete(buffer) && destroy() }));
    return buffer;
  };
  await withMethod(device, 'createBuffer', track, () =>
    withModel(bytes, { device }, async (model) => {
      await model.profile(feeds);
      expect(alive.size).toBeGreaterThan(3);
    }),
  );
  expect(alive.size).toBe(0);
});
