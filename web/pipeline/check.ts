// Cost graphs, options and plans may have been written by hand, so each is checked before the planner sees it.
import { describe, invalid } from '../base/error.js';
import {
  checkChoice,
  checkFlag,
  checkInteger,
  checkKeys,
  checkList,
  checkNames,
  checkRecord,
} from '../base/options.js';
import type { CostNode } from '../model/profile/cost-graph.js';
import type { Assignment, CostSource, PartitionOptions, Schedule } from './types.js';

export type Awaitable<T> = T | PromiseLike<T>;

/** As the planner takes a graph: its edges hold the indices of nodes. */
export interface IndexedGraph {
  nodes: CostNode[];
  edges: [number, number][];
}

// As kLargestFigure in src/partition.
const LARGEST_FIGURE = 1e18;
const MAX_WORKERS = 1024;
const LONE_SURROGATE = /\p{Surrogate}/gu;

export function checkFigure(value: unknown, name: string, least = 0, most = LARGEST_FIGURE): number {
  if (typeof value !== 'number' || !(value >= least && value <= most)) {
    const limit = most < 1e12 ? most : most.toExponential();
    throw invalid(`${name} is ${describe(value)}: expected a number from ${least} to ${limit}`);
  }
  // A profile would spell -0 with its sign.
  return Math.abs(value);
}

export function checkCount(value: unknown, name: string, least = 1, most = MAX_WORKERS): number {
  return checkFigure(checkInteger(value, name, least), name, least, most);
}

function checkNode(node: CostNode, index: number): CostNode {
  const {
    id,
    description = '',
    forwardMs,
    backwardMs,
    activationBytes,
    parameterBytes,
    stage,
  } = checkRecord(node, `nodes[${index}]`);
  if (typeof id !== 'string' || id.search(LONE_SURROGATE) >= 0)
    throw invalid(`nodes[${index}].id is ${describe(id)}: expected text`);
  const field = (name: string): string => `${name} of node ${JSON.stringify(id)}`;
  if (typeof description !== 'string')
    throw invalid(`${field('description')} is ${describe(description)}: expected text`);
  const bytes = (value: unknown): number => checkFigure(value, field('activationBytes'));
  return {
    id,
    description: description.replace(LONE_SURROGATE, '\ufffd'),
    forwardMs: checkFigure(forwardMs, field('forwardMs')),
    backwardMs: checkFigure(backwardMs, field('backwardMs')),
    activationBytes: Array.isArray(activationBytes) ? Array.from(activationBytes, bytes) : bytes(activationBytes),
    parameterBytes: checkFigure(parameterBytes, field('parameterBytes')),
    ...(stage !== undefined && { stage: checkCount(stage, field('stage'), 0, 2 ** 31 - 1) }),
  };
}

/** Returns a function from an id to its node's index. `name` says where an unknown one came from. */
export function indexer(nodes: readonly CostNode[]): (id: string, name: string) => number {
  const indices = new Map<string, number>();
  for (const [index, { id }] of nodes.entries()) {
    if (indices.has(id)) throw invalid(`two nodes have the id ${describe(id)}`);
    indices.set(id, index);
  }
  return (id, name) => {
    const index = indices.get(id);
    if (index === undefined) throw invalid(`${name} names an unknown node, ${describe(id)}`);
    return index;
  };
}

export async function checkGraph(graph: Awaitable<CostSource>): Promise<IndexedGraph> {
  const source = checkRecord(await graph, 'the cost graph');
  const given = 'costGraph' in source ? checkRecord(source.costGraph, 'the cost graph') : source;
  const nodes = checkList(given.nodes, "the cost graph's nodes").map(checkNode);
  const indexOf = indexer(nodes);
  const edges = checkList(given.edges, "the cost graph's edges").map((edge, index): [number, number] => {
    const name = `edges[${index}]`;
    if (checkNames(edge, name).length !== 2) throw invalid(`${name} has ${edge.length} ids: expected two`);
    return [indexOf(edge[0], name), indexOf(edge[1], name)];
  });
  return { nodes, edges };
}

const checkBandwidth = (value: unknown, name: string): number => checkFigure(value, name, 1e-6);

const OPTION_CHECKS: Record<keyof PartitionOptions, (value: unknown, name: string) => unknown> = {
  stages: checkCount,
  workers: checkCount,
  replicate: checkFlag,
  mode: (value, name) => checkChoice(value, name, ['training', 'inference']),
  recompute: checkFlag,
  bandwidth: checkBandwidth,
  workersPerMachine: checkCount,
  networkBandwidth: checkBandwidth,
  memory: checkFigure,
  schedule: (value, name) => checkChoice(value, name, ['1f1b', 'fill-drain']),
  batches: (value, name) => checkCount(value, name, 1, 100_000),
  maxCuts: (value, name) => checkCount(value, name, 1, 4_000_000),
  maxSteps: (value, name) => checkFigure(value, name, 1),
};

export const COST_OPTIONS = ['mode', 'recompute', 'bandwidth'];

/** Returns those that are set. */
export function checkOptions(options: PartitionOptions, known = Object.keys(OPTION_CHECKS)): PartitionOptions {
  const entries = Object.entries(checkKeys(options, 'the planner', known)).filter(([name, value]) => {
    const isUnlimited = value === Number.POSITIVE_INFINITY && (name === 'memory' || name === 'bandwidth');
    return value !== undefined && !isUnlimited;
  });
  for (const [name, value] of entries) OPTION_CHECKS[name as keyof PartitionOptions](value, name);
  const checked: PartitionOptions = Object.fromEntries(entries);
  const { stages = 1, workers = stages, bandwidth, networkBandwidth, workersPerMachine } = checked;
  if (workers < stages) throw invalid(`${stages} stages need as many workers, but workers is ${workers}`);
  if ((networkBandwidth === undefined) !== (workersPerMachine === undefined)) {
    throw invalid('networkBandwidth and workersPerMachine must be given together');
  }
  if (networkBandwidth && bandwidth && networkBandwidth > bandwidth) {
    throw invalid(`networkBandwidth is ${networkBandwidth}: expected no more than bandwidth, ${bandwidth}`);
  }
  if (checked.recompute && checked.mode === 'inference')
    throw invalid('recompute is for training, but mode is inference');
  return checked;
}

/** With the defaults that both planning and simulation need. */
export function withSchedule(options: PartitionOptions): PartitionOptions & { schedule: Schedule; batches: number } {
  const { stages = 1, workers = stages } = options;
  return { schedule: '1f1b', batches: 4 * workers, ...options };
}

/** The stage of each node, by index. */
export function checkAssignment({ nodes, edges }: IndexedGraph, plan: Assignment): number[] {
  const indexOf = indexer(nodes);
  const stageOf = nodes.map(() => -1);
  for (const [stage, members] of checkList(checkRecord(plan, 'the plan').stages, "the plan's stages").entries()) {
    const name = `stage ${stage}`;
    for (const id of checkNames(checkRecord(members, name).nodes, `the nodes of ${name}`)) {
      const index = indexOf(id, name);
      if (stageOf[index] >= 0) throw invalid(`the plan has node ${describe(id)} twice`);
      stageOf[index] = stage;
    }
  }
  if (stageOf.includes(-1)) throw invalid(`the plan lacks node ${describe(nodes[stageOf.indexOf(-1)].id)}`);
  const backward = edges.find(([from, to]) => stageOf[from] > stageOf[to]);
  if (backward) {
    const [from, to] = backward.map((index) => `${describe(nodes[index].id)} in stage ${stageOf[index]}`);
    throw invalid(`the plan has ${from}, which feeds ${to}`);
  }
  return stageOf;
}
