import { classOf, describe, invalid, WeftError } from '../base/error.js';
import { checkFlag, checkFunction, checkInteger, checkKeys } from '../base/options.js';
import type { Tensor } from '../base/tensor.js';
import type { SaveOptions, ValueType } from '../base/types.js';
import { DISPOSE } from '../engine/disposal.js';
import { popValue } from '../engine/values.js';
import { fileOfChunks } from '../io/files/file.js';
import { withUtf8Json } from '../io/files/json.js';
import { context } from '../ops/context.js';
import { type Handle, popHandles, pushOperand } from '../ops/handle.js';
import { modelAsFile } from '../ops/models.js';
import { Owned } from '../ops/owned.js';
import { locate } from '../ops/sites.js';
import {
  describePath,
  flatten,
  flattenAs,
  type Handles,
  type Leaf,
  type Leaves,
  leafPaths,
  type Structure,
  unflatten,
} from '../ops/structure.js';
import { type TraceOptions, Variants } from '../ops/trace.js';
import { activeTrace, leafValue, type Trace, typeOfLeaf } from '../ops/tracing.js';
import { type GradOptions, valueAndGrad } from './grad.js';
import type { Optimizer } from './optimizers.js';

export interface TrainerOptions<State = unknown>
  extends Pick<GradOptions, 'recompute' | 'memoryBudget'>,
    Pick<TraceOptions, 'signature' | 'cacheSize'> {
  /** Tensors that change without being trained. The loss takes them after the batch, and returns `[loss, next]`. */
  state?: State;
  /** The loss returns an array that ends with any other results, and `step` returns `[loss, those]`. */
  hasAux?: boolean;
  /** For the trainer's own random numbers. By default it is drawn from those that `init` seeds. */
  seed?: number;
}

type Loss = (...args: unknown[]) => unknown;

const OPTIONS = ['state', 'hasAux', 'seed', 'signature', 'cacheSize', 'recompute', 'memoryBudget'];

/** As Trainer::Role in the engine. */
const ROLE = { state: 0, parameter: 1, decayingParameter: 2 };

/** Tensors in a structure, as the engine knows them. */
class Variables {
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

/** The function that the engine steps with: see Trainer::step there. */
function stepFunction(loss: Loss, params: Variables, state: Variables, options: TrainerOptions): Loss {
  const { hasAux, recompute, memoryBudget } = options;
  const hasState = options.state !== undefined;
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
    const differentiated = valueAndGrad(objective as Loss, { hasAux: true, recompute, memoryBudget });
    try {
      const [[value, rest], gradients] = differentiated(weights) as [[Handle, unknown[]], unknown];
      const next = hasState ? flattenAs(state.structure, rest[0], 'the next state') : [];
      return [value, gradients, next, hasAux ? rest.at(-1) : null];
    } finally {
      differentiated.dispose();
    }
  };
}

/** Parameters and their optimiser, in the engine. See `trainer`. */
export class Trainer<
  Params = unknown,
  Batch extends readonly unknown[] = unknown[],
  Result = number,
  State = undefined,
> {
  readonly #owned: Owned;
  readonly #optimizer: Optimizer;
  readonly #params: Variables;
  readonly #state: Variables;
  readonly #variants: Variants;
  readonly #hasAux: boolean;
  #stepCount = 0;
  #gradientNorm = Number.NaN;

  /** @internal */
  constructor(loss: Loss, params: unknown, optimizer: Optimizer, options: TrainerOptions) {
    checkFunction(loss, 'the loss');
    if (!optimizer?.settings) throw invalid(`the optimiser is ${describe(optimizer)}: expected sgd() or adamW()`);
    checkKeys(options, 'trainer', OPTIONS);
    const { state, hasAux = false, seed, signature, cacheSize, recompute, memoryBudget } = options;
    if (seed !== undefined) checkInteger(seed, 'seed', 0);
    const [trained, carried] = [flatten(params, 'params'), flatten(state, 'state')];
    if (trained.leaves.length === 0) throw invalid('params holds no tensor');
    this.#optimizer = optimizer;
    this.#hasAux = checkFlag(hasAux, 'hasAux');
    this.#params = new Variables(trained.structure, trained.leaves, 'params');
    this.#state = new Variables(carried.structure, carried.leaves, 'state');
    const step = stepFunction(loss, this.#params, this.#state, { state, hasAux, recompute, memoryBudget });
    this.#variants = new Variants(step, 'step', { signature, cacheSize });

    const { names, types } = this.#params;
    const decays = (i: number): boolean => optimizer.decays(names[i], types[i].shape as number[]);
    const variables = [
      ...names.map((name, i) => ({ name, role: decays(i) ? ROLE.decayingParameter : ROLE.parameter })),
      ...this.#state.names.map((name) => ({ name, role: ROLE.state })),
    ];
    const { engine } = context();
    const id = engine.call((native) => {
      for (const [i, leaf] of [...trained.leaves, ...carried.leaves].entries()) {
        pushOperand(engine, leafValue(leaf), variables[i].name);
      }
      return native.makeTrainer({ optimizer: optimizer.settings, variables, seed });
    });
    this.#owned = new Owned(id, 'the trainer');
  }

  /** New handles, which later steps leave as they are: a step copies the parameters that a handle still shares. */
  get params(): Params {
    return this.#read(this.#params, 0);
  }

  /** The same for the option `state`. */
  get state(): State {
    return this.#read(this.#state, this.#params.names.length);
  }

  /** How many steps have been taken, those before a restored checkpoint included. */
  get stepCount(): number {
    return this.#stepCount;
  }

  /** The global norm of the last step's gradients, before clipping. */
  get gradientNorm(): number {
    return this.#gradientNorm;
  }

  /** How many times the loss has been traced. */
  get traceCount(): number {
    return this.#variants.traceCount;
  }

  /** Updates the parameters, and returns the loss from before that. If it throws, nothing has changed. */
  step(...batch: Batch): Result {
    const { id, engine } = this.#owned;
    if (activeTrace()) throw invalid('a trainer cannot step while a function is traced');
    const rate = this.#optimizer.learningRate(this.#stepCount);
    return this.#variants.forArguments(batch, ({ fn, structure }, leaves) =>
      engine.enter((native) => {
        for (const leaf of leaves) pushOperand(engine, leafValue(leaf), 'the batch');
        let count: number;
        try {
          count = engine.check(native.stepTrainer(id, fn.id, leaves.length, rate));
        } catch (error) {
          throw locate(error, fn.origin);
        }
        const [loss, norm] = (popValue(engine) as Tensor<'float64'>).data;
        this.#stepCount++;
        this.#gradientNorm = norm;
        if (!this.#hasAux) return loss;
        const before = new Array(1 + this.#params.names.length + this.#state.names.length);
        return [loss, unflatten((structure as Structure[])[3], [...before, ...popHandles(engine, count - 1)])];
      }),
    ) as Result;
  }

  /** A checkpoint of the parameters, the state, the optimiser's moments, the step count and the random numbers. */
  save(options?: { to?: undefined }): Promise<Uint8Array>;
  save(options: Pick<SaveOptions, 'to'>): Promise<Uint8Array | undefined>;
  async save(options: Pick<SaveOptions, 'to'> = {}): Promise<Uint8Array | undefined> {
    const { to } = checkKeys(options, 'save', ['to']);
    const { id, engine } = this.#owned;
    const model = engine.call((native) => native.trainerCheckpoint(id));
    return modelAsFile(model, { to, format: 'weft' });
  }

  /** Goes back, or on, to a checkpoint of a trainer like this one. If it throws, nothing has changed. */
  restore(checkpoint: Uint8Array | ArrayBuffer): void {
    const { id, engine } = this.#owned;
    const bytes = (classOf(checkpoint) === 'ArrayBuffer' ? new Uint8Array(checkpoint) : checkpoint) as Uint8Array;
    if (classOf(bytes) !== 'Uint8Array') throw invalid(`the checkpoint is ${describe(checkpoint)}: expected bytes`);
    const source = withUtf8Json(fileOfChunks([bytes]));
    const read = (_: string, offset: number, address: number, length: number): boolean => {
      source.read(offset, engine.bytes(address, length));
      return true;
    };
    let file = 0;
    let model = 0;
    try {
      file = engine.call((native) =>
        native.openFile(read, { name: '', size: source.size, defers: false, weights: '' }),
      );
      if (engine.call((native) => native.externalData(file)).length > 0) {
        throw new WeftError('invalid-model', 'the file is a model with external data, not a checkpoint');
      }
      model = engine.call((native) => native.finishFile(file));
      this.#stepCount = engine.call((native) => native.restoreTrainer(id, model));
      this.#gradientNorm = Number.NaN;
    } finally {
      engine.release(file);
      engine.release(model);
    }
  }

  /** Handles from `params` stay valid. */
  dispose(): void {
    this.#variants.cache.clear();
    this.#owned.dispose();
  }

  [DISPOSE](): void {
    this.dispose();
  }

  #read<T>({ structure, names }: Variables, first: number): T {
    const { id, engine } = this.#owned;
    const handles = engine.enter((native) =>
      popHandles(engine, engine.check(native.trainerValues(id, first, names.length))),
    );
    return unflatten(structure, handles);
  }
}

/**
 * Trains `params`, which are left as they are, to lower `loss(params, ...batch)`. The loss is traced once for each
 * structure and set of shapes of a batch, and the tensors that it captures are kept as they were then.
 */
// biome-ignore-start lint/suspicious/noExplicitAny: parameters with no annotation must be usable as operands.
export function trainer<Params, Batch extends any[]>(
  loss: (params: Handles<Params>, ...batch: Batch) => Handle,
  params: Params,
  optimizer: Optimizer,
  options?: TrainerOptions<undefined> & { hasAux?: false },
): Trainer<Handles<Params>, Leaves<Batch>>;
export function trainer<Params, State = undefined, HasAux extends boolean = false>(
  loss: (params: Handles<Params>, ...batchAndState: any[]) => readonly unknown[],
  params: Params,
  optimizer: Optimizer,
  options: TrainerOptions<State> & { hasAux?: HasAux },
): Trainer<Handles<Params>, unknown[], HasAux extends true ? [number, any] : number, Handles<State>>;
// biome-ignore-end lint/suspicious/noExplicitAny: as above.
export function trainer(loss: unknown, params: unknown, optimizer: Optimizer, options: TrainerOptions = {}): unknown {
  return new Trainer(loss as Loss, params, optimizer, options);
}
