// Making plans, and what follows from one.
import { invalid } from '../base/error.js';
import { checkList, checkRecord } from '../base/options.js';
import type { CostGraph } from '../model/profile/cost-graph.js';
import {
  type Awaitable,
  checkAssignment,
  checkCount,
  checkFigure,
  checkGraph,
  checkOptions,
  withSchedule,
} from './check.js';
import { ask } from './planner.js';
import type { Assignment, CostSource, PartitionOptions, Plan, Simulation, SimulationOptions } from './types.js';

/** Cuts the graph into the stages whose slowest is fastest. It computes on this thread. */
export async function partition(source: Awaitable<CostSource>, options: PartitionOptions): Promise<Plan> {
  const graph = await checkGraph(source);
  const checked = checkOptions(options);
  if (checked.stages === undefined && checked.workers === undefined)
    throw invalid('expected the option stages or workers');
  return { ...(await ask((planner) => planner.partition(graph, withSchedule(checked)))), options: checked };
}

/** A copy of the graph with each node's `stage` set. */
export async function withStages(source: Awaitable<CostSource>, plan: Awaitable<Assignment>): Promise<CostGraph> {
  const [graph, assignment] = await Promise.all([checkGraph(source), plan]);
  const stageOf = checkAssignment(graph, assignment);
  return {
    nodes: graph.nodes.map((node, index) => ({ ...node, stage: stageOf[index] })),
    edges: graph.edges.map(([from, to]) => [graph.nodes[from].id, graph.nodes[to].id]),
  };
}

/** For each stage, its nodes and the edges between them. */
export async function stageGraphs(graph: Awaitable<CostSource>, plan: Awaitable<Assignment>): Promise<CostGraph[]> {
  const { nodes, edges } = await withStages(graph, plan);
  return (await plan).stages.map((stage, index) => {
    const members = new Set(stage.nodes);
    return {
      nodes: nodes.filter((node) => node.stage === index),
      edges: edges.filter((edge) => edge.every((id) => members.has(id))),
    };
  });
}

/** Plays batches through a plan's stages, task by task. */
export async function simulate(source: Awaitable<Plan>, options: SimulationOptions = {}): Promise<Simulation> {
  const plan = checkRecord(await source, 'the plan');
  const stages = checkList(plan.stages, "the plan's stages").map((stage, index) => {
    checkRecord(stage, `stage ${index}`);
    const time = (name: 'forwardMs' | 'backwardMs' | 'transferMs' | 'syncMs'): number =>
      checkFigure(stage[name], `${name} of stage ${index}`, 0, 1e100);
    return {
      forwardMs: time('forwardMs'),
      backwardMs: time('backwardMs'),
      transferMs: time('transferMs'),
      syncMs: time('syncMs'),
      replicas: checkCount(stage.replicas, `replicas of stage ${index}`),
    };
  });
  checkCount(stages.length, "the plan's number of stages");
  const settings = withSchedule({
    ...checkOptions(plan.options ?? {}),
    ...checkOptions(options, ['schedule', 'batches']),
  });
  const { schedule, batches } = settings;
  return { schedule, batches, ...(await ask((planner) => planner.simulate(stages, settings))) };
}
