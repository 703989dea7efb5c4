// What Model and Stream ask of an engine, whether it is on this thread or in a worker.

import type { GpuDevice, Value } from '../base/tensor.js';
import type { Feeds, PlanOptions, PlanStep, Results, SaveOptions, StreamOptions } from '../base/types.js';
import type { CostUnit, Description, StageRequest } from '../engine/records.js';
import type { Graph } from './graph/graph.js';
import type { RunSettings } from './runner.js';

export interface Runnable {
  run(feeds: Feeds, settings: RunSettings): Promise<Results<Value>>;
  /** May be called twice. */
  dispose(): Promise<void>;
}

export interface StreamBackend extends Runnable {
  reset(): Promise<void>;
  state(): Promise<Results<Value>>;
  truncate(length: number): Promise<void>;
  fork(): Promise<StreamBackend>;
}

/** Disposing of it disposes of its streams. */
export interface ModelBackend extends Runnable {
  readonly description: Description;
  readonly gpuDevice?: GpuDevice;
  runSync(feeds: Feeds, settings: RunSettings): Results<Value>;
  /** The engine's live bytes, once the runs already started have ended. */
  settledBytes(): Promise<number>;
  graph(): Promise<Graph>;
  plan(options: PlanOptions): Promise<PlanStep[]>;
  stream(options: StreamOptions): Promise<StreamBackend>;
  costUnits(): Promise<CostUnit[]>;
  /** A model that outlives this one, and takes no memory for its weights until it first runs. */
  stage(request: StageRequest): Promise<ModelBackend>;
  save(options: SaveOptions): Promise<Uint8Array | undefined>;
}
