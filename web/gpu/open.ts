// Finds a GPUDevice, and fetches the code that drives it.
import { classOf, describe, invalid, WeftError, wrapError } from '../base/error.js';
import type { LoadOptions } from '../base/types.js';
import { gpuLocation, type Host } from '../engine/host.js';
import type * as Runtime from './runtime/index.js';

export interface OpenedGpu {
  device: GPUDevice;
  runtime: typeof Runtime;
}

interface Shared {
  device: GPUDevice;
  isSoftware: boolean;
}

/** All models that bring no device of their own share this one, until it is lost. */
let shared: Promise<Shared | string> | undefined;

async function requestDevice(host: Host): Promise<Shared | string> {
  const gpu = await host.findWebGpu();
  if (typeof gpu === 'string') return gpu;
  const adapter = await gpu.requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter) return 'the host has no adapter';
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const device = await adapter.requestDevice({
    requiredLimits: { maxBufferSize, maxStorageBufferBindingSize },
    requiredFeatures: adapter.features.has('timestamp-query') ? ['timestamp-query'] : [],
  });
  return { device, isSoftware: adapter.info.isFallbackAdapter };
}

/** The news of a loss comes late, but before the answer to any later question. */
async function hearOfLoss(): Promise<void> {
  const known = await shared;
  if (typeof known !== 'object') return;
  known.device.pushErrorScope('validation');
  await known.device.popErrorScope().catch(() => {});
}

async function sharedDevice(host: Host): Promise<Shared | string> {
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

async function chooseDevice(host: Host, wanted: LoadOptions['device']): Promise<GPUDevice | undefined> {
  if (classOf(wanted) === 'GPUDevice') return wanted as GPUDevice;
  if (wanted !== 'webgpu' && wanted !== 'auto') {
    throw invalid(`device is ${describe(wanted)}: expected "cpu", "webgpu", "auto" or a GPUDevice`);
  }
  const found = await sharedDevice(host);
  if (wanted === 'auto') return typeof found === 'string' || found.isSoftware ? undefined : found.device;
  if (typeof found === 'string') throw new WeftError('unsupported', `cannot use WebGPU: ${found}`);
  return found.device;
}

/** Undefined if the model is to run on the CPU. */
export async function openGpu(host: Host, wanted: LoadOptions['device']): Promise<OpenedGpu | undefined> {
  const device = await chooseDevice(host, wanted);
  if (!device) return undefined;
  try {
    return {
      device,
      runtime: await import(/* webpackIgnore: true */ /* @vite-ignore */ host.resolveUrl(gpuLocation())),
    };
  } catch (error) {
    throw wrapError('io', 'cannot load gpu.js; say where it is with configure({ wasmUrl })', error);
  }
}
