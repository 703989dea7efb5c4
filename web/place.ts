// Decides where a model's engine runs, and accounts for the memory of both places.
import type { Graph } from './graph/graph.js';
import type { Host } from './hosts/host.js';
import { loadHere } from './load.js';
import { Model } from './model.js';
import { checkFlag, checkRecord } from './options.js';
import { memoryHere } from './runtime/engines.js';
import type { LoadOptions, MemoryUsage, ModelSource } from './types.js';
import { memoryInWorker } from './worker/connection.js';
import type { Workers } from './worker/protocol.js';
import { loadInWorker } from './worker/remote.js';

export async function loadModel(
  host: Host,
  workers: Workers,
  source: ModelSource | Graph,
  options: LoadOptions = {},
): Promise<Model> {
  const { worker = workers.byDefault() } = checkRecord(options, 'options');
  checkFlag(worker, 'worker');
  return new Model(await (worker ? loadInWorker(host, workers, source, options) : loadHere(host, source, options)));
}

/** What all engines hold, the worker's too. With `resetPeak`, the peak then starts again from the live bytes. */
export async function memory(options: { resetPeak?: boolean } = {}): Promise<MemoryUsage> {
  const resetPeak = Boolean(options.resetPeak);
  const usage = memoryHere(resetPeak);
  const remote = await memoryInWorker(resetPeak);
  if (remote) for (const key of ['liveBytes', 'peakBytes', 'heapBytes'] as const) usage[key] += remote[key];
  return usage;
}
