// Finds a GPUDevice, and fetches the code that drives it.
import { classOf, describe, invalid, WeftError, wrapError } from '../base/error.js';
import type { LoadOptions } from '../base/types.js';
import { gpuLocation, type Host } from '../engine/host.js';
import type * as Runtime from './runtime/index.js';

interface Found {
  device: GPUDevice;
  isSoftware: boolean;
}

export interface OpenedGpu extends Found {
  runtime: typeof Runtime;
}

/** All models that bring no device of their own share this one, until it is lost. */
let shared: Promise<Found | string> | undefined;

async function requestDevice(host: Host): Promise<Found | string> {
  const gpu = await host.findWebGpu();
  if (typeof gpu === 'string') return gpu;
  const adapter = await gpu.requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter) return 'the host has no adapter';
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const device = await adapter.requestDevice({
    requiredLimits: { maxBufferSize, maxStorageBufferBindingSize },
    requiredFeatures: adapter.features.has('timestamp-query') ? ['timestamp-query'] : [],
  });
  return { device, isSoftware: adapter.info.isFallbackAdapter === true };
}

/** The news of a loss comes late, but before the answer to any later question. */
async function hearOfLoss(): Promise<void> {
  const known = await shared;
  if (typeof known !== 'object') return;
  known.device.pushErrorScope('validation');
  await known.device.popErrorScope().catch(() => {});
}

async function sharedDevice(host: Host): Promise<Found | string> {
  await hearOfLoss();
  const request =
    shared ?? requestDevice(host).catch((error: Error) => `the adapter gave no device (${error.message})`);
  const forget = (): void => {
    if (shared === request) shared = undefined;
  };
  const isNew = shared === undefined;
  shared = request;
  const found = await request;
  if (typeof found === 'string') forget();
  else if (isNew) found.device.lost.then(forget);
  return found;
}

async function chooseDevice(host: Host, wanted: LoadOptions['device']): Promise<Found | undefined> {
  if (classOf(wanted) === 'GPUDevice') {
    const device = wanted as GPUDevice;
    return { device, isSoftware: device.adapterInfo?.isFallbackAdapter === true };
  }
  if (wanted !== 'webgpu' && wanted !== 'auto') {
    throw invalid(`device is ${describe(wanted)}: expected "cpu", "webgpu", "auto" or a GPUDevice`);
  }
  const found = await sharedDevice(host);
  if (wanted === 'auto') return typeof found === 'string' || found.isSoftware ? undefined : found;
  if (typeof found === 'string') throw new WeftError('unsupported', `cannot use WebGPU: ${found}`);
  return found;
}

/** Undefined if the model is to run on the CPU. */
export async function openGpu(host: Host, wanted: LoadOptions['device']): Promise<OpenedGpu | undefined> {
  const found = await chooseDevice(host, wanted);
  if (!found) return undefined;
  try {
    return {
      ...found,
      runtime: await import(/* webpackIgnore: true */ /* @vite-ignore */ host.resolveUrl(gpuLocation())),
    };
  } catch (error) {
    throw wrapError('io', 'cannot load gpu.js; say where it is with configure({ wasmUrl })', error);
  }
}
