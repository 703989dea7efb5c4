// From a user's loss to the functions that a trainer runs.
import { describe, invalid } from '../base/error.js';
import type { ValueType } from '../base/types.js';
import type { Handle } from '../ops/handle.js';
import { describePath, flattenAs, type Leaf, leafPaths, type Structure, unflatten } from '../ops/structure.js';
import { activeTrace, type Trace, typeOfLeaf } from '../ops/tracing.js';
import { type GradOptions, valueAndGrad } from './grad.js';

/** @internal */
export type Loss = (...args: unknown[]) => unknown;

/** @internal Tensors in a structure, as the engine knows them. */
export class Variables {
  readonly structure: Structure;
  readonly names: string[];
  readonly types: ValueType[];

  constructor(structure: Structure, leaves: readonly Leaf[], what: string) {
    this.structure = structure;
    this.names = leafPaths(structure).map((path) => describePath(what, path));
    const seen = new Set<string>();
    const repeated = this.names.find((name) => seen.size === seen.add(name).size);
    if (repeated) throw invalid(`two tensors are called ${repeated}, so a checkpoint could not tell them apart`);
    this.types = leaves.map((leaf, i) => typeOfLeaf(leaf, this.names[i]));
  }

  /** As further inputs of the function that is being traced. */
  asInputs(): unknown {
    const inputs = this.types.map((type) => (activeTrace() as Trace).addInput(type));
    return unflatten(this.structure, inputs);
  }
}

/** @internal */
export interface Objective {
  loss: Loss;
  params: Variables;
  state: Variables;
  hasState: boolean;
  hasAux: boolean;
}

/** @internal The place of the loss's other results in what a step function returns. */
export const AUX_RESULT = 3;

/** @internal The function that the engine steps with: see Trainer::Step there. `options` are read at each trace. */
export function stepFunction({ loss, params, state, hasState, hasAux }: Objective, options: GradOptions): Loss {
  const extras = [...(hasState ? ['state'] : []), ...(hasAux ? ['aux'] : [])];
  return (...batch) => {
    const [weights, carried] = [params.asInputs(), state.asInputs()];
    const objective = (trained: unknown): [unknown, unknown[]] => {
      const result = loss(trained, ...batch, ...(hasState ? [carried] : []));
      if (extras.length === 0) return [result, []];
      if (Array.isArray(result) && result.length === extras.length + 1) return [result[0], result.slice(1)];
      throw invalid(`the loss returned ${describe(result)}: expected [loss, ${extras.join(', ')}]`);
    };
    Object.defineProperty(objective, 'name', { value: loss.name || 'loss' });
    const differentiated = valueAndGrad(objective as Loss, { ...options, hasAux: true });
    try {
      const [[value, rest], gradients] = differentiated(weights) as [[Handle, unknown[]], unknown];
      const next = hasState ? flattenAs(state.structure, rest[0], 'the next state') : [];
      return [value, gradients, next, hasAux ? rest.at(-1) : null];
    } finally {
      differentiated.dispose();
    }
  };
}
