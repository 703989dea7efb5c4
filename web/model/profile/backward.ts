// Times the backward pass of each node of a model's cost graph, by differentiating it as a stage of its own.

import { WeftError } from '../../base/error.js';
import { pick } from '../../base/feeds.js';
import type { Feeds } from '../../base/types.js';
import type { StageRequest } from '../../engine/records.js';
import type { ModelBackend } from '../backend.js';
import type { RunSettings } from '../runner.js';
import type { CostGraph } from './cost-graph.js';
import { median } from './costs.js';

// How the engine says that an operator or a type has no derivative.
const NO_DERIVATIVE = ['unsupported', 'invalid-input'];

/** Runs a stage on the values that it reads, once for each of `settings`. Returns its last results. */
async function runStage(
  model: ModelBackend,
  request: StageRequest,
  values: Feeds,
  settings: RunSettings[],
): Promise<Feeds> {
  const stage = await model.stage(request);
  try {
    const names = stage.description.inputs.map(({ name }) => name);
    let results: Feeds = {};
    for (const setting of settings) results = await stage.run(pick(values, names), setting);
    return results;
  } finally {
    await stage.dispose();
  }
}

export async function measureBackward(
  model: ModelBackend,
  { nodes }: CostGraph,
  feeds: Feeds,
  { runs, warmup, ...settings }: RunSettings & { runs: number; warmup: number },
): Promise<void> {
  const computed = nodes.slice(model.description.inputs.length);
  const plan = computed.map(({ id }) => [id]);
  let values = feeds;
  for (const [index, node] of computed.entries()) {
    const request = { plan, index, replicas: 1 };
    const results = await runStage(model, request, values, [settings]);
    const times: number[] = Array(warmup + runs).fill(0);
    const watched = times.map(
      (_, run): RunSettings => ({
        ...settings,
        listener({ ms }) {
          times[run] += ms;
        },
      }),
    );
    try {
      // Any numbers will do for the gradients of the results, so the results themselves stand in.
      const kept = await runStage(model, { ...request, half: 'forward' }, values, [settings]);
      await runStage(model, { ...request, half: 'backward' }, kept, watched);
      node.backwardMs = median(times.slice(warmup));
    } catch (error) {
      if (!(error instanceof WeftError && NO_DERIVATIVE.includes(error.code))) throw error;
    }
    values = { ...values, ...results };
  }
}
