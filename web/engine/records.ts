// The objects that the functions of native.ts take and give. C++ reads and writes their fields by these names.
import type { DType } from '../base/dtypes.js';
import type { WeftErrorCode } from '../base/error.js';
import type { Device, Metadata, OperatorCall, ValueInfo } from '../base/types.js';
import type { TypeJson } from './types.js';

/** A number by which the engine knows one of its objects. Zero is none. */
export type Handle = number;

export interface Failure {
  code: WeftErrorCode;
  /** Empty if the heap was too full to word it. */
  message: string;
  node: string;
}

export interface ExternalData {
  location: string;
  offset: number;
  /** Zero for a weight that stays in its file. */
  address: number;
  length: number;
}

export interface FileSettings {
  /** Without its folder, or empty. */
  name: string;
  size: number;
  /** Large weights stay in the files. */
  defers: boolean;
  /** They may stay there until they go to the GPU. */
  isForGpu?: boolean;
  narrowing: Narrowing;
}

/** A type that is empty leaves a weight as it is. */
export interface Narrowing {
  type: string;
  rules: { pattern: string; type: string }[];
  isForOnnx: boolean;
}

export interface NarrowingRequest {
  narrowing: Narrowing;
  /** These are on the stack, for so many samples. */
  feeds: string[];
  samples: number;
  threads: number;
}

export interface AdapterSettings {
  rank: number;
  alpha: number;
  targets: readonly string[];
  seed?: number;
}

export interface NewAdapter {
  adapter: Handle;
  /** With the adapter in it. */
  model: Handle;
  /** Of the adapter's matrices. */
  names: string[];
  isDecoder: boolean;
}

/** For each token after the first, its log-probability and the token that the model would have chosen. */
export interface Scores {
  scores: number[];
  likeliest: number[];
}

/** A file that the engine is to read for itself. */
export interface Part {
  location: string;
  isOptional: boolean;
}

export interface DecoderSettings {
  contextLength: number;
  /** For a model whose ports leave it open, or 0. */
  headSize: number;
  /** With LongRoPE, the length past which the rotary embedding changes, or else 0. */
  shortLength: number;
}

export interface SamplerSettings {
  temperature: number;
  /** 0 for no limit. */
  topK: number;
  topP: number;
  minP: number;
  repetitionPenalty: number;
  logitBias: { token: number; bias: number }[];
  seed: number;
}

export interface LoadSettings {
  threads: number;
  seed: number;
  optimize: boolean;
  deferred: boolean;
  gpu?: Handle;
  asOnnxRuntime: boolean;
  keep: readonly string[];
  dims: { name: string; size: number }[];
}

export interface Description {
  inputs: ValueInfo[];
  outputs: ValueInfo[];
  metadata: Metadata;
  device: Device;
  parameterCount: number;
}

/** A CostUnit of src/passes/stages/cost_units.h. */
export interface CostUnit {
  id: string;
  description: string;
  inputs: number[];
  /** The last first. */
  fusedNodes: number[];
  parameterBytes: number;
  activationBytes: number;
  ms: number;
}

export interface StageRequest {
  /** The nodes of each stage. */
  plan: string[][];
  index: number;
  replicas: number;
  /** Instead of the stage, one of the graphs of src/train/stage_pullback.h. */
  half?: 'forward' | 'backward';
}

export interface RequestNames {
  feeds: readonly string[];
  /** By default, the model's own. */
  outputs?: readonly string[];
  partial: boolean;
}

export interface StreamNames {
  carry: { output: string; input: string }[];
  /** The inputs whose first values are on the stack. */
  initial: string[];
}

export interface ObservedCall extends Omit<OperatorCall, 'inputs' | 'outputs'> {
  /** "graph:node", by the engine's numbers. */
  key: string;
  inputs: TypeJson[];
  outputs: TypeJson[];
}

/** With none of the optional fields, it removes the attribute. */
export interface AttributeChange {
  name: string;
  /** As the JSON format spells the value. */
  json?: string;
  graph?: Handle;
  /** The value is on the stack. */
  isTensor?: true;
}

/** The name or the id of a node or a value. */
export type Ref = string | number;

export interface NewNode {
  op: string;
  name: string;
  inputs: (Ref | null)[];
  outputs: (Ref | null)[];
  captures: (Ref | null)[];
  attributes: AttributeChange[];
}

export interface NodeChanges {
  attributes: AttributeChange[];
  captures?: (Ref | null)[];
}

export interface NodeRecord {
  id: number;
  name: string;
  op: string;
  inputs: (number | null)[];
  outputs: (number | null)[];
  captures: number[];
  /** Values are as the JSON format spells them. One that is absent is a tensor on the stack, the first on top. */
  attributes: { name: string; value?: unknown }[];
  subgraphs: string[];
  after: number[];
}

export interface ValueRecord {
  id: number;
  name: string;
  constant: boolean;
  producer: number | null;
  /** A node is listed for each time that it reads the value. */
  consumers: number[];
}

export interface PortRecord<Value extends Ref = number> {
  name: string;
  value: Value;
}

export interface TracedNode {
  op: string;
  name: string;
  /** An omitted one is -1. */
  inputs: number[];
  /** Zero for as many as the operator usually has. */
  outputs: number;
  attributes: AttributeChange[];
  subgraphs: { name: string; fn: Handle; captures: number[] }[];
}

export interface TracedValue {
  id: number;
  type: TypeJson;
}

export interface TypedPort {
  name: string;
  type: TypeJson;
}

export interface ImportDescription {
  name: string;
  inputs: TypedPort[];
  outputs: TypedPort[];
  weights: { name: string; isParameter: boolean }[];
}

export interface GradientRequest {
  /** The inputs by which to differentiate. */
  sources: number[];
  /** A GradientForm of src/train/differentiate.h. */
  form: number;
  isAutomatic?: boolean;
  memoryBudget?: number;
  dims: { name: string; size: number }[];
  threads: number;
  /** Adds the function as it was before recomputation. */
  dump?: boolean;
}

export interface Gradients {
  functions: Handle[];
  hadNestedMarks: boolean;
}

/** An Optimizer of src/train/optimizer.h. */
export interface OptimizerSettings {
  adam: boolean;
  nesterov: boolean;
  beta1: number;
  beta2: number;
  epsilon: number;
  weightDecay: number;
  clipNorm: number;
  clipValue: number;
}

export interface TrainerSettings {
  optimizer: OptimizerSettings;
  /** Their first values are on the stack. A role is a Trainer::Role. */
  variables: { name: string; role: number }[];
  seed?: number;
}

export type FeedType = { name: string; dtype: DType; kind?: ValueInfo['kind'] };
