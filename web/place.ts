// Decides where a model's engine runs, and accounts for the memory of both places.
import type { ModelBackend } from './backend.js';
import type { Graph } from './graph/graph.js';
import type { Host } from './hosts/host.js';
import { loadHere } from './load.js';
import { Model } from './model.js';
import { checkFlag, checkRecord } from './options.js';
import { memoryHere } from './runtime/engines.js';
import type { LoadOptions, MemoryUsage, ModelSource } from './types.js';
import { Connection, memoryInWorkers } from './worker/connection.js';
import type { Workers } from './worker/protocol.js';
import { loadInWorker } from './worker/remote.js';

export async function loadBackend(
  host: Host,
  workers: Workers,
  source: ModelSource | Graph,
  options: LoadOptions,
): Promise<ModelBackend> {
  const { worker = workers.byDefault() } = checkRecord(options, 'options');
  checkFlag(worker, 'worker');
  return worker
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
    if (remote) for (const key of ['liveBytes', 'peakBytes', 'heapBytes'] as const) usage[key] += remote[key];
  }
  return usage;
}
