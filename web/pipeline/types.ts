// Plans and their options. All are plain data that survive JSON.
import type { CostGraph } from '../model/profile/cost-graph.js';

/** A cost graph, or the result of `model.profile()`, which has one. */
export type CostSource = CostGraph | { readonly costGraph: CostGraph };

export type Schedule = '1f1b' | 'fill-drain';

export interface CostOptions {
  /** `training` (default) costs forward plus backward time, and `inference` forward time alone. */
  mode?: 'training' | 'inference';
  /** In training, keep only a stage's inputs for each batch in flight, and run its forward pass twice. */
  recompute?: boolean;
  /** Bytes a second between workers. By default transfers are free. */
  bandwidth?: number;
}

/** Needs `stages`, `workers` or both. */
export interface PartitionOptions extends CostOptions {
  /** Exactly this many stages, none of them empty. */
  stages?: number;
  /** At most this many workers. The default is one for each stage. */
  workers?: number;
  /** Whether a stage may run on several of the `workers`. Default: true. */
  replicate?: boolean;
  /** With `networkBandwidth`: `bandwidth` then holds only within a machine. */
  workersPerMachine?: number;
  /** Bytes a second between machines. */
  networkBandwidth?: number;
  /** The most bytes that a worker may hold. */
  memory?: number;
  /** Decides how many batches are in flight in training. Default: `1f1b`. */
  schedule?: Schedule;
  /** Batches in one fill and drain. Default: four for each worker. */
  batches?: number;
  /** A graph with more cuts than this is searched in part. Default: 400,000. */
  maxCuts?: number;
  /** Bounds the search. Default: 800 million, which take a few seconds. */
  maxSteps?: number;
}

/** What a part of the graph between two cuts costs for one batch. */
export interface StageCost {
  forwardMs: number;
  /** Includes the recomputed forward pass. Zero in inference. */
  backwardMs: number;
  parameterBytes: number;
  /** All that its nodes produce. */
  activationBytes: number;
  /** What crosses the cut before it, and the cut after it. */
  inputBytes: number;
  outputBytes: number;
  /** The time of the cut after it, in both directions. */
  transferMs: number;
}

export interface PlanStage extends StageCost {
  /** Ids, each after its producers. */
  nodes: string[];
  /** Its replicas run on the workers numbered from `firstWorker`. */
  replicas: number;
  firstWorker: number;
  /** A replica's time to synchronise weights after a batch. */
  syncMs: number;
  /** The time between batches that it can sustain. */
  ms: number;
  /** The batches and the bytes that each replica holds. */
  inFlight: number;
  memoryBytes: number;
}

export interface Prediction {
  workers: number;
  /** Batches a second; null if nothing takes time. */
  throughput: number | null;
  /** Of one batch that never waits. */
  latencyMs: number;
  /** Of the fullest worker. */
  memoryBytes: number;
}

/** The least that says where each node goes. A `Plan` is one. */
export interface Assignment {
  stages: readonly { nodes: readonly string[] }[];
}

export interface Plan {
  /** Every node is in one stage, and no edge leads to an earlier one. */
  stages: PlanStage[];
  /** The time of the slowest stage or cut. */
  bottleneckMs: number;
  /** Whether it is proved that no plan is faster. */
  exact: boolean;
  /** No plan is faster than this. */
  lowerBoundMs: number;
  /** `bottleneckMs / lowerBoundMs - 1`: zero if `exact`. */
  gap: number;
  predicted: { pipeline: Prediction; singleWorker: Prediction; dataParallel: Prediction };
  /** As they were given. */
  options: PartitionOptions;
}

/** Data inputs add nothing to these. */
export interface Totals {
  forwardMs: number;
  backwardMs: number;
  activationBytes: number;
  parameterBytes: number;
}

/** A valid place to cut: a set of nodes that holds the producers of each of its members. */
export interface Cut {
  /** The members that feed no other member. The set is these and all that lead to them. */
  antichain: string[];
  /** Sums over the set. */
  ms: number;
  parameterBytes: number;
  /** The outputs that nodes outside the set read, each producer counted once. */
  crossingBytes: number;
  /** The indices of the cuts with one node more. */
  next: number[];
}

export interface SimulationOptions {
  /** The defaults are the plan's. */
  schedule?: Schedule;
  batches?: number;
}

export interface SimulatedTask {
  /** A `send` or `send-back` crosses the cut after `stage`. */
  kind: 'forward' | 'backward' | 'send' | 'send-back' | 'sync';
  stage: number;
  replica: number;
  batch: number;
  startMs: number;
  endMs: number;
}

export interface Simulation {
  schedule: Schedule;
  batches: number;
  totalMs: number;
  /** Batches a second, filling and draining included; null if nothing takes time. */
  throughput: number | null;
  /** The rate at which further batches would pass, which is what a plan predicts. */
  steadyThroughput: number | null;
  /** The share of its workers' time that each stage computes, and the most batches that one of them holds. */
  stages: { utilization: number; inFlight: number }[];
  tasks: SimulatedTask[];
}
