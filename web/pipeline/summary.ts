// A plan in words and tables, for the command line and the report.
import { formatBytes } from '../model/profile/text.js';
import type { Plan, Prediction, Simulation } from './types.js';

const COLOURS = ['#8ecae6', '#ffb86b', '#9bd89b', '#f4a3b4', '#c3aef0', '#f1de78', '#7fd6cb', '#d2b48c'];

/** Light, so that black text can be read on each. */
export const stageColour = (stage: number): string => COLOURS[stage % COLOURS.length];

export const formatMs = (ms: number): string => `${Number(ms.toPrecision(5))} ms`;

export const formatSize = (bytes: number): string => formatBytes(Math.round(bytes));

const formatRate = (rate: number | null): string => (rate === null ? '-' : String(Number(rate.toPrecision(4))));

export function describePlan({ bottleneckMs, exact, gap, lowerBoundMs }: Plan): string {
  const quality = exact
    ? 'No plan is faster.'
    : `The search was not complete: no plan beats ${formatMs(lowerBoundMs)}, a gap of ${Number((100 * gap).toPrecision(2))}%.`;
  return `The slowest stage or cut takes ${formatMs(bottleneckMs)}. ${quality}`;
}

export function describeSimulation({ schedule, batches, totalMs, steadyThroughput }: Simulation): string {
  const steady = steadyThroughput === null ? '' : `, and further ones pass at ${formatRate(steadyThroughput)} a second`;
  return `Simulated with ${schedule}, ${batches} batches take ${formatMs(totalMs)}${steady}.`;
}

export function stageRows({ stages }: Plan): string[][] {
  return [
    ['stage', 'nodes', 'replicas', 'time', 'memory', 'sends', 'transfer'],
    ...stages.map((stage, index) => [
      ...[index, stage.nodes.length, stage.replicas].map(String),
      formatMs(stage.ms),
      formatSize(stage.memoryBytes),
      formatSize(stage.outputBytes),
      formatMs(stage.transferMs),
    ]),
  ];
}

export function predictionRows({ predicted }: Plan): string[][] {
  const row = (name: string, { workers, throughput, latencyMs, memoryBytes }: Prediction): string[] => [
    name,
    String(workers),
    formatRate(throughput),
    formatMs(latencyMs),
    formatSize(memoryBytes),
  ];
  return [
    ['predicted', 'workers', 'batches/s', 'latency', 'memory'],
    row('pipeline', predicted.pipeline),
    row('single worker', predicted.singleWorker),
    row('data parallel', predicted.dataParallel),
  ];
}
