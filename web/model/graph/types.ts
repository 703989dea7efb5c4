import type { Scalar, Tensor } from '../../base/tensor.js';
import type { Binary, ValueType } from '../../base/types.js';

/** A name or an id. Values and nodes are numbered apart, and an id is never given out twice. */
export type Ref = string | number;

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
