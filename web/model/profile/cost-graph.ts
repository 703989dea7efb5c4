// What a profile says of a model, in the form that `partition` cuts into stages.

/** One layer or operator, and what one batch costs it. */
export interface CostNode {
  /** Unique. To be written as profile text it needs to be one line, without " -- " or space at either end. */
  id: string;
  /** Free text. A source that starts with "Input" is a data input, and a sink that starts with "__getitem__" is unused. */
  description: string;
  forwardMs: number;
  backwardMs: number;
  /** A list has an entry for each output, and counts as its sum. */
  activationBytes: number | number[];
  parameterBytes: number;
  /** From 0. `partition` ignores it. */
  stage?: number;
}

export interface CostGraph {
  nodes: CostNode[];
  /** Ids, from producer to consumer. */
  edges: [string, string][];
}
