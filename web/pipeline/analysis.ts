// Reading, writing and analysing cost graphs. Each function also takes a promise of a graph.

import { classOf, describe, invalid } from '../base/error.js';
import { checkChoice, checkFlag, checkNames, checkRecord } from '../base/options.js';
import { decodeText } from '../base/text.js';
import type { CostGraph } from '../model/profile/cost-graph.js';
import { type Awaitable, COST_OPTIONS, checkGraph, checkOptions, type IndexedGraph, indexer } from './check.js';
import { ask, type Planner, type Structure } from './planner.js';
import type { CostOptions, CostSource, Cut, StageCost, Totals } from './types.js';

type Graph = Awaitable<CostSource>;

async function about<T>(source: Graph, call: (planner: Planner, graph: IndexedGraph) => T): Promise<T> {
  const graph = await checkGraph(source);
  return ask((planner) => call(planner, graph));
}

const structure = (source: Graph): Promise<Structure> => about(source, (planner, graph) => planner.structure(graph));

async function byId(graph: Graph, figure: 'depths' | 'heights'): Promise<Record<string, number>> {
  const { order, [figure]: figures } = await structure(graph);
  return Object.fromEntries(order.map((id, index) => [id, figures[index]]));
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
  return ask((planner) => planner.parseProfile(text));
}

/** The graph in PipeDream's profile format. */
export function formatProfile(graph: Graph): Promise<string> {
  return about(graph, (planner, checked) => planner.formatProfile(checked));
}

/** Producers before consumers, and otherwise as listed. The error names a cycle. */
export const topologicalOrder = async (graph: Graph): Promise<string[]> => (await structure(graph)).order;

export const sources = async (graph: Graph): Promise<string[]> => (await structure(graph)).sources;

export const sinks = async (graph: Graph): Promise<string[]> => (await structure(graph)).sinks;

/** By id, the most edges on a path from a source. */
export const depths = (graph: Graph): Promise<Record<string, number>> => byId(graph, 'depths');

/** By id, the most edges on a path to a sink. */
export const heights = (graph: Graph): Promise<Record<string, number>> => byId(graph, 'heights');

/** Whether it is series-parallel once its sources share a producer and its sinks a consumer. */
export const isSeriesParallel = async (graph: Graph): Promise<boolean> => (await structure(graph)).seriesParallel;

async function relatives(
  source: Graph,
  id: string,
  options: { direct?: boolean },
  upstream: boolean,
): Promise<string[]> {
  const graph = await checkGraph(source);
  const { direct = false } = checkRecord(options, 'options');
  const request = { node: indexer(graph.nodes)(id, 'id'), direct: checkFlag(direct, 'direct'), upstream };
  return ask((planner) => planner.relatives(graph, request));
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
export const flatten = (graph: Graph): Promise<CostGraph> =>
  about(graph, (planner, checked) => planner.flatten(checked));

/** Merges each chain between a fork and a join into its last node. */
export const compressBranches = (graph: Graph): Promise<CostGraph> =>
  about(graph, (planner, checked) => planner.compressBranches(checked));

export const totals = (graph: Graph): Promise<Totals> => about(graph, (planner, checked) => planner.totals(checked));

/** Rejects unless both have the same total times and parameters, to one part in 10,000. */
export async function checkTotals(before: Graph, after: Graph): Promise<void> {
  const graphs = await Promise.all([checkGraph(before), checkGraph(after)]);
  await ask((planner) => planner.checkTotals(...graphs));
}

/** Whether only ids and order differ. Nodes must agree in `costs` (default), in `descriptions`, or only in `structure`. */
export async function isIsomorphic(
  a: Graph,
  b: Graph,
  options: { by?: 'structure' | 'descriptions' | 'costs' } = {},
): Promise<boolean> {
  const { by = 'costs' } = checkRecord(options, 'options');
  const likeness = checkChoice(by, 'by', ['structure', 'descriptions', 'costs']);
  const graphs = await Promise.all([checkGraph(a), checkGraph(b)]);
  return ask((planner) => planner.isIsomorphic(...graphs, likeness));
}

/** Every valid cut, from the empty one to the whole graph, leaving out data inputs and unused items. */
export async function cuts(graph: Graph, options: CostOptions & { maxCuts?: number } = {}): Promise<Cut[]> {
  const settings = checkOptions(options, [...COST_OPTIONS, 'maxCuts']);
  return about(graph, (planner, checked) => planner.cuts(checked, settings));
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
  const [first, last] = [members(from, 'from'), members(to, 'to')];
  const settings = checkOptions(options, COST_OPTIONS);
  return ask((planner) => planner.costBetween(graph, first, last, settings));
}
