// Reading, writing and analysing cost graphs. Each function also takes a promise of a graph.

import { classOf, describe, invalid } from '../base/error.js';
import { checkChoice, checkFlag, checkNames, checkRecord } from '../base/options.js';
import { decodeText } from '../base/text.js';
import type { CostGraph } from '../model/profile/cost-graph.js';
import { type Awaitable, COST_OPTIONS, checkGraph, checkOptions, indexer } from './check.js';
import { ask } from './planner.js';
import type { CostOptions, CostSource, Cut, StageCost, Totals } from './types.js';

type Graph = Awaitable<CostSource>;

interface Structure {
  order: string[];
  sources: string[];
  sinks: string[];
  depths: Record<string, number>;
  heights: Record<string, number>;
  seriesParallel: boolean;
}

async function about<T>(call: string, graph: Graph, rest: object = {}): Promise<T> {
  return ask(call, { graph: await checkGraph(graph), ...rest });
}

async function compare<T>(call: string, a: Graph, b: Graph, rest: object = {}): Promise<T> {
  const [graph, other] = await Promise.all([checkGraph(a), checkGraph(b)]);
  return ask(call, { graph, other, ...rest });
}

async function structure<K extends keyof Structure>(graph: Graph, key: K): Promise<Structure[K]> {
  return (await about<Structure>('structure', graph))[key];
}

/** Never in shared memory. A string goes back to bytes, since it may be UTF-16 that was read as UTF-8. */
function bytesOfProfile(source: string | ArrayBuffer | ArrayBufferView): Uint8Array {
  if (typeof source === 'string') return new TextEncoder().encode(source);
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength).slice();
  if (classOf(source) === 'ArrayBuffer') return new Uint8Array(source);
  throw invalid(`the profile is ${describe(source)}: expected text or bytes`);
}

/** Reads PipeDream's profile format, from text or from a file's bytes in UTF-8 or UTF-16. */
export async function parseProfile(source: Awaitable<string | ArrayBuffer | ArrayBufferView>): Promise<CostGraph> {
  const text = decodeText(bytesOfProfile(await source));
  return ask('parse', {}, new TextEncoder().encode(text));
}

/** The graph in PipeDream's profile format. */
export function formatProfile(graph: Graph): Promise<string> {
  return about('write', graph);
}

/** Producers before consumers, and otherwise as listed. The error names a cycle. */
export const topologicalOrder = (graph: Graph): Promise<string[]> => structure(graph, 'order');

export const sources = (graph: Graph): Promise<string[]> => structure(graph, 'sources');

export const sinks = (graph: Graph): Promise<string[]> => structure(graph, 'sinks');

/** By id, the most edges on a path from a source. */
export const depths = (graph: Graph): Promise<Record<string, number>> => structure(graph, 'depths');

/** By id, the most edges on a path to a sink. */
export const heights = (graph: Graph): Promise<Record<string, number>> => structure(graph, 'heights');

/** Whether it is series-parallel once its sources share a producer and its sinks a consumer. */
export const isSeriesParallel = (graph: Graph): Promise<boolean> => structure(graph, 'seriesParallel');

async function relatives(
  source: Graph,
  id: string,
  options: { direct?: boolean },
  upstream: boolean,
): Promise<string[]> {
  const graph = await checkGraph(source);
  const { direct = false } = checkRecord(options, 'options');
  return ask('relatives', {
    graph,
    node: indexer(graph.nodes)(id, 'id'),
    direct: checkFlag(direct, 'direct'),
    upstream,
  });
}

/** All nodes that lead to this one, or with `direct` its producers, in topological order. */
export function predecessors(graph: Graph, id: string, options: { direct?: boolean } = {}): Promise<string[]> {
  return relatives(graph, id, options, true);
}

/** All nodes that this one leads to, or with `direct` its consumers, in topological order. */
export function successors(graph: Graph, id: string, options: { direct?: boolean } = {}): Promise<string[]> {
  return relatives(graph, id, options, false);
}

/** The same nodes as one chain, data inputs first. */
export const flatten = (graph: Graph): Promise<CostGraph> => about('flatten', graph);

/** Merges each chain between a fork and a join into its last node. */
export const compressBranches = (graph: Graph): Promise<CostGraph> => about('compress', graph);

export const totals = (graph: Graph): Promise<Totals> => about('totals', graph);

/** Rejects unless both have the same total times and parameters, to one part in 10,000. */
export async function checkTotals(before: Graph, after: Graph): Promise<void> {
  await compare('checkTotals', before, after);
}

/** Whether only ids and order differ. Nodes must agree in `costs` (default), in `descriptions`, or only in `structure`. */
export async function isIsomorphic(
  a: Graph,
  b: Graph,
  options: { by?: 'structure' | 'descriptions' | 'costs' } = {},
): Promise<boolean> {
  const { by = 'costs' } = checkRecord(options, 'options');
  return compare('isomorphic', a, b, { likeness: checkChoice(by, 'by', ['structure', 'descriptions', 'costs']) });
}

/** Every valid cut, from the empty one to the whole graph, leaving out data inputs and unused items. */
export async function cuts(graph: Graph, options: CostOptions & { maxCuts?: number } = {}): Promise<Cut[]> {
  return about('cuts', graph, { options: checkOptions(options, [...COST_OPTIONS, 'maxCuts']) });
}

/** The cost of the nodes after one cut, up to a later one. Each is a `Cut` or its antichain. */
export async function costBetween(
  source: Graph,
  from: Cut | readonly string[],
  to: Cut | readonly string[],
  options: CostOptions = {},
): Promise<StageCost> {
  const graph = await checkGraph(source);
  const indexOf = indexer(graph.nodes);
  const members = (cut: Cut | readonly string[], name: string): number[] =>
    checkNames((cut as Cut | undefined)?.antichain ?? cut, name).map((id) => indexOf(id, name));
  const request = { graph, from: members(from, 'from'), to: members(to, 'to') };
  return ask('between', { ...request, options: checkOptions(options, COST_OPTIONS) });
}
