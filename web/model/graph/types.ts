import type { DType } from '../../base/dtypes.js';
import type { Tensor, TensorLike } from '../../base/tensor.js';
import type { Binary } from '../../base/types.js';
import type { Graph } from './graph.js';

/** A name or an id. Values and nodes are numbered apart, and an id is never given out twice. */
export type Ref = string | number;

/** What is known of a value. Any part may be absent. */
export interface ValueType {
  dtype?: DType;
  /** A dimension is a size, a symbol, or null if it is not known. */
  shape?: readonly (number | string | null)[];
  /** Absent for a tensor. `dtype` is then that of the items or of the map's values. */
  kind?: 'sequence' | 'map';
  keyDtype?: DType;
  optional?: boolean;
}

type Scalar = number | bigint | boolean | string;

export type Attribute = Scalar | readonly Scalar[] | TensorLike | Graph | { type: ValueType };

export interface NodeOptions {
  name?: string;
  /** How many outputs to make, or one entry for each: a name, the id of a value with no producer, or null to omit it. */
  outputs?: number | readonly (Ref | null)[];
  attributes?: Readonly<Record<string, Attribute | undefined>>;
  /** The outer values that its subgraphs read, in the order of their own captures. */
  captures?: readonly Ref[];
}

/** A node as it was when it was looked up. */
export interface GraphNode {
  id: number;
  name: string;
  op: string;
  /** Ids of values. An omitted one is null. */
  inputs: (number | null)[];
  outputs: (number | null)[];
  captures: number[];
  /** In the graph of a traced function: values that it waits for, and does not read. */
  after?: number[];
  attributes: Record<string, Scalar | Scalar[] | Tensor | { type: ValueType }>;
  /** The names of the attributes that are graphs; see `Graph.subgraph`. */
  subgraphs: string[];
}

/** A value as it was when it was looked up. */
export interface GraphValue {
  id: number;
  name: string;
  constant: boolean;
  /** The id of the node that computes it. */
  producer: number | null;
  /** The ids of the nodes that read it, in ascending order. */
  consumers: number[];
}

/** An input or output of a graph. An output's name need not be that of its value. */
export interface GraphPort {
  name: string;
  value: number;
}

export interface GraphOptions {
  name?: string;
  /** As for `load`. A subgraph must have that of its graph. */
  binary?: Binary;
}
