// Decides where a model's engine runs, and accounts for the memory of both places.

import { classOf, invalid } from '../base/error.js';
import { checkFlag, checkRecord } from '../base/options.js';
import type { LoadOptions, MemoryUsage, ModelSource } from '../base/types.js';
import { memoryHere } from '../engine/engines.js';
import type { Host } from '../engine/host.js';
import type { ModelBackend } from '../model/backend.js';
import type { Graph } from '../model/graph/graph.js';
import { loadHere } from '../model/load.js';
import { Model } from '../model/model.js';
import { Connection, memoryInWorkers } from './connection.js';
import type { Workers } from './protocol.js';
import { loadInWorker } from './remote.js';

export function runsInWorker(workers: Workers, { worker, device }: Pick<LoadOptions, 'worker' | 'device'>): boolean {
  const isOwnDevice = classOf(device) === 'GPUDevice';
  if (worker === true && isOwnDevice)
    throw invalid("a GPUDevice cannot go to the worker: give device: 'webgpu' instead");
  return worker === undefined ? !isOwnDevice && workers.byDefault() : checkFlag(worker, 'worker');
}

export async function loadBackend(
  host: Host,
  workers: Workers,
  source: ModelSource | Graph,
  options: LoadOptions,
): Promise<ModelBackend> {
  return runsInWorker(workers, checkRecord(options, 'options'))
    ? loadInWorker(host, () => Connection.acquire(workers), source, options)
    : loadHere(host, source, options);
}

export async function loadModel(
  host: Host,
  workers: Workers,
  source: ModelSource | Graph,
  options: LoadOptions = {},
): Promise<Model> {
  return new Model(await loadBackend(host, workers, source, options));
}

/** What all engines hold, the workers' too. With `resetPeak`, the peak then starts again from the live bytes. */
export async function memory(options: { resetPeak?: boolean } = {}): Promise<MemoryUsage> {
  const resetPeak = Boolean(options.resetPeak);
  const usage = memoryHere(resetPeak);
  for (const remote of await memoryInWorkers(resetPeak)) {
    if (remote)
      for (const key of ['liveBytes', 'peakBytes', 'heapBytes', 'gpuBytes'] as const) usage[key] += remote[key];
  }
  return usage;
}
