// Calls planner.wasm, whose side is bindings/planner/calls.cpp.

import { WeftError, wrapError } from '../base/error.js';
import type { Host } from '../engine/host.js';
import { instantiate, PAGES_PER_MIB } from '../engine/instantiate.js';
import createPlanner from '../engine/planner.js';
import type { Failure } from '../engine/records.js';
import { type TextCodec, textCodec } from '../engine/text.js';
import type { CostGraph } from '../model/profile/cost-graph.js';
import type { IndexedGraph } from './check.js';
import type { Cut, PartitionOptions, Plan, PlanStage, Simulation, StageCost, Totals } from './types.js';

export interface Structure {
  order: string[];
  sources: string[];
  sinks: string[];
  /** These two have an entry for each node of `order`. */
  depths: number[];
  heights: number[];
  seriesParallel: boolean;
}

/** What a node adds to a plan's figures. */
export interface NodeCost {
  id: string;
  ms: number;
  activationBytes: number;
  parameterBytes: number;
}

type StageTimes = Pick<PlanStage, 'forwardMs' | 'backwardMs' | 'transferMs' | 'syncMs' | 'replicas'>;

/** The functions of bindings/planner. A node that is given as a number is an index. */
export interface Planner {
  setTextCodec(codec: TextCodec): void;
  lastFailure(): Failure | undefined;

  parseProfile(text: string): CostGraph;
  formatProfile(graph: IndexedGraph): string;
  flatten(graph: IndexedGraph): CostGraph;
  compressBranches(graph: IndexedGraph): CostGraph;
  structure(graph: IndexedGraph): Structure;
  relatives(graph: IndexedGraph, request: { node: number; direct: boolean; upstream: boolean }): string[];
  totals(graph: IndexedGraph): Totals;
  checkTotals(before: IndexedGraph, after: IndexedGraph): void;
  isIsomorphic(a: IndexedGraph, b: IndexedGraph, likeness: number): boolean;
  cuts(graph: IndexedGraph, options: PartitionOptions): Cut[];
  costBetween(graph: IndexedGraph, from: number[], to: number[], options: PartitionOptions): StageCost;
  nodeCosts(graph: IndexedGraph, options: PartitionOptions): NodeCost[];
  partition(graph: IndexedGraph, options: PartitionOptions): Omit<Plan, 'options'>;
  simulate(stages: StageTimes[], options: PartitionOptions): Omit<Simulation, 'schedule' | 'batches'>;
}

// As the binary was linked.
const MEMORY_PAGES = { initial: PAGES_PER_MIB, maximum: 2048 * PAGES_PER_MIB };

let host: Host;
let compiled: Promise<WebAssembly.Module> | undefined;

/** Each entry point names its host. */
export function planOn(entryHost: Host): void {
  host = entryHost;
}

async function start(): Promise<Planner> {
  try {
    compiled ??= host.compile('planner');
    const module = await compiled;
    const wasmMemory = new WebAssembly.Memory(MEMORY_PAGES);
    const planner = (await instantiate(createPlanner, module, { wasmMemory })) as Planner;
    planner.setTextCodec(textCodec(() => new Uint8Array(wasmMemory.buffer)));
    return planner;
  } catch (error) {
    compiled = undefined;
    throw wrapError('engine-failed', 'cannot start the planner (planner.wasm)', error);
  }
}

/** Makes one call. Each has an instance of its own, because a WebAssembly memory never shrinks. */
export async function ask<T>(call: (planner: Planner) => T): Promise<T> {
  const planner = await start();
  let result: T;
  try {
    result = call(planner);
  } catch (error) {
    throw wrapError('engine-failed', 'the planner crashed', error);
  }
  const failure = planner.lastFailure();
  if (!failure) return result;
  throw new WeftError(failure.code, failure.message || 'the planner ran out of memory', { node: failure.node });
}
