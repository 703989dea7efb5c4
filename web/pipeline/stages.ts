// The functions that cut and run real models, on the host that the entry point names.

import type { LoadOptions, ModelSource } from '../base/types.js';
import type { Host } from '../engine/host.js';
import type { Graph } from '../model/graph/graph.js';
import type { Model } from '../model/model.js';
import type { CostGraph } from '../model/profile/cost-graph.js';
import type { Workers } from '../worker/protocol.js';
import type { Awaitable } from './check.js';
import type { Pipeline, PipelineOptions } from './pipeline.js';
import { estimateModel, splitModel } from './split.js';
import { startPipeline } from './start.js';
import type { Assignment } from './types.js';

let place: [Host, Workers];

export function stagesOn(host: Host, workers: Workers): void {
  place = [host, workers];
}

/**
 * The cost graph of a model that need not fit in memory: its weights stay in the file, and its times are estimates.
 * A dimension that `dims` leaves open counts as 1.
 */
export function estimateCosts(source: ModelSource | Graph, options?: LoadOptions): Promise<CostGraph> {
  return estimateModel(...place, source, options);
}

/**
 * One model for each stage. Each reads the whole model's inputs and earlier stages' outputs by name, and fetches its
 * weights only when it first runs. The options are for a source that is not yet a model.
 */
export async function split(
  source: Model | ModelSource | Graph,
  plan: Awaitable<Assignment>,
  options?: LoadOptions,
): Promise<Model[]> {
  return splitModel(...place, source, await plan, options);
}

/** Loads each stage, a model or its file, into a worker and an engine of its own. */
export async function pipeline(
  stages: Awaitable<readonly (Model | ModelSource)[]>,
  options?: PipelineOptions,
): Promise<Pipeline> {
  return startPipeline(...place, await stages, options);
}
