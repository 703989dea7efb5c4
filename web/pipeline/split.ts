// Turns a model, or its file, into one model for each stage of a plan.

import { classOf, describe, invalid } from '../base/error.js';
import { checkNames, checkRecord, externalFiles } from '../base/options.js';
import type { LoadOptions, ModelSource } from '../base/types.js';
import type { Host } from '../engine/host.js';
import type { StageRequest } from '../engine/records.js';
import type { ModelBackend } from '../model/backend.js';
import type { Graph } from '../model/graph/graph.js';
import { Model } from '../model/model.js';
import type { CostGraph } from '../model/profile/cost-graph.js';
import { costGraphOf } from '../model/profile/costs.js';
import { loadBackend } from '../worker/place.js';
import type { Workers } from '../worker/protocol.js';
import { checkCount } from './check.js';
import type { Assignment } from './types.js';

/** How another engine cuts the same stage out of the same file. */
export interface Recipe {
  source: ModelSource;
  options: LoadOptions;
  request: StageRequest;
}

/** Of the stages whose weights are in files that a worker can read by itself. */
export const recipes = new WeakMap<Model, Recipe>();

function isOnDisk(host: Host, source: ModelSource | Graph): source is ModelSource {
  const kind = classOf(source);
  if (!host.openLocal) return kind === 'Blob' || kind === 'File';
  const file = kind === 'String' || kind === 'URL' ? host.openLocal(String(source)) : undefined;
  file?.close?.();
  return file !== undefined;
}

function requestsOf(given: Assignment): StageRequest[] {
  const stages = given?.stages as readonly { nodes: string[]; replicas?: number }[];
  if (!Array.isArray(stages) || stages.length === 0) {
    throw invalid(`the plan is ${describe(given)}: expected { stages: [{ nodes }, ...] } with at least one stage`);
  }
  const plan = Array.from(stages, (stage, index) => [...checkNames(stage?.nodes, `stages[${index}].nodes`)]);
  const seen = new Set<string>();
  for (const name of plan.flat()) {
    if (seen.has(name)) throw invalid(`the plan has "${name}" twice`);
    seen.add(name);
  }
  return stages.map(({ replicas = 1 }, index) => ({
    plan,
    index,
    replicas: checkCount(replicas, `stages[${index}].replicas`),
  }));
}

async function cutAll(whole: ModelBackend, requests: StageRequest[]): Promise<Model[]> {
  const stages: Model[] = [];
  try {
    for (const request of requests) stages.push(new Model(await whole.stage(request)));
    return stages;
  } catch (error) {
    await Promise.all(stages.map((stage) => stage.dispose()));
    throw error;
  }
}

/** Reads the graph, and leaves the weights in their files. */
async function withOutline<T>(
  host: Host,
  workers: Workers,
  source: ModelSource | Graph,
  options: LoadOptions,
  use: (whole: ModelBackend) => Promise<T>,
): Promise<T> {
  const whole = await loadBackend(host, workers, source, { ...checkRecord(options, 'options'), deferred: true });
  try {
    return await use(whole);
  } finally {
    await whole.dispose();
  }
}

export async function splitModel(
  host: Host,
  workers: Workers,
  source: Model | ModelSource | Graph,
  plan: Assignment,
  options: LoadOptions = {},
): Promise<Model[]> {
  const requests = requestsOf(plan);
  if (source instanceof Model) return cutAll(Model.backendOf(source), requests);
  const isShared =
    isOnDisk(host, source) && externalFiles(checkRecord(options, 'options')).every(([, file]) => isOnDisk(host, file));
  const stages = await withOutline(host, workers, source, options, (whole) => cutAll(whole, requests));
  if (isShared) {
    const { externalData, dims, keep, optimize } = options;
    const shaping = { externalData, dims, keep, optimize };
    for (const request of requests) recipes.set(stages[request.index], { source, options: shaping, request });
  }
  return stages;
}

export function estimateModel(
  host: Host,
  workers: Workers,
  source: ModelSource | Graph,
  options: LoadOptions = {},
): Promise<CostGraph> {
  return withOutline(host, workers, source, options, async (whole) => costGraphOf(await whole.costUnits()));
}
