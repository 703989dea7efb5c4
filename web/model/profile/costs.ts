// A model's cost graph, from the engine's units and what was measured of them.

import { buffersOf } from '../../base/feeds.js';
import type { Feeds, OperatorCall } from '../../base/types.js';
import type { CostUnit } from '../../engine/records.js';
import type { CostGraph } from './cost-graph.js';

// As a multiple of the median run.
const SLOWEST_COUNTED = 1.25;

/** With the engine's estimates for times and activations. */
export function costGraphOf(units: readonly CostUnit[]): CostGraph {
  return {
    nodes: units.map(({ id, description, parameterBytes, activationBytes, ms }) => ({
      id,
      description,
      forwardMs: ms,
      backwardMs: 0,
      activationBytes,
      parameterBytes,
    })),
    edges: units.flatMap(({ id, inputs }) => inputs.map((input): [string, string] => [units[input].id, id])),
  };
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** What the nodes of the main graph cost in each run. */
export class NodeCosts {
  readonly #nodes = new Map<number, { ms: number[]; bytes: number }>();

  add({ parents, totalMs, outputBytes }: OperatorCall, key: string): void {
    if (parents.length > 0) return;
    const id = Number(key.split(':')[1]);
    if (!this.#nodes.get(id)?.ms.push(totalMs)) this.#nodes.set(id, { ms: [totalMs], bytes: outputBytes });
  }

  /** The feeds must own their buffers. */
  costGraph(units: readonly CostUnit[], feeds: Feeds, runMs: readonly number[]): CostGraph {
    // A run that the host interrupted would move the cut. Yet each node needs a mean, not a median: a browser's clock
    // reads zero for most calls of a short one.
    const longest = SLOWEST_COUNTED * median(runMs);
    const counted = [...runMs.keys()].filter((run) => runMs[run] <= longest);
    const meanOf = (ms: number[]): number => counted.reduce((sum, run) => sum + ms[run], 0) / counted.length;
    const graph = costGraphOf(units);
    graph.nodes.forEach((node, index) => {
      const ran = units[index].fusedNodes.flatMap((id) => this.#nodes.get(id) ?? []);
      node.forwardMs = ran.reduce((sum, { ms }) => sum + meanOf(ms), 0);
      node.activationBytes = Object.hasOwn(feeds, node.id)
        ? buffersOf(feeds[node.id]).reduce((sum, buffer) => sum + buffer.byteLength, 0)
        : (ran[0]?.bytes ?? node.activationBytes);
    });
    return graph;
  }
}
