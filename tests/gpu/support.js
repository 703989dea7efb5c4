// What the tests of the GPU share. The adapter is Mesa's software one, or the machine's own with WEFTNN_GPU=hardware.
import { memory } from 'weftnn';
import { gpu } from '../support/webgpu.js';

/** weftnn has a product for each. */
export const ADAPTERS = ['hardware', 'software'];

/**
 * Has WebGPU's default limits and no optional feature, which is all that weftnn may count on. It claims to be of that
 * kind of adapter, whichever it is.
 */
export async function requestBareDevice(adapter = 'hardware') {
  const device = await (await gpu.requestAdapter()).requestDevice();
  return Object.defineProperty(device, 'adapterInfo', { value: { isFallbackAdapter: adapter === 'software' } });
}

/** Options for `load` with such a device, which lasts for the tests of a file. */
export function onBareDevice(adapter) {
  const options = {};
  beforeAll(async () => {
    options.device = await requestBareDevice(adapter);
  });
  afterAll(() => options.device.destroy());
  return options;
}

/** Replaces a method of a device or a queue while `body` runs. `replacement` also gets the original, first. */
export async function withMethod(object, name, replacement, body) {
  const original = object[name].bind(object);
  object[name] = (...args) => replacement(original, ...args);
  try {
    return await body();
  } finally {
    delete object[name];
  }
}

/** The arguments of each call of a method during `body`. */
export async function callsOf(object, name, body) {
  const calls = [];
  await withMethod(object, name, (original, ...args) => calls.push(args) && original(...args), body);
  return calls;
}

export const gpuBytes = async () => (await memory()).gpuBytes;

/** The operators that have to wait for a result of the GPU. */
export const tripsOf = async (model) =>
  (await model.plan()).filter((step) => step.waitsFor?.length).map(({ op }) => op);

/** The operators that the CPU computes on anything but sizes. */
export const leftToCpu = async (model) =>
  (await model.plan())
    .filter(({ device, reason }) => device === 'cpu' && reason !== 'shape arithmetic')
    .map(({ op }) => op);
