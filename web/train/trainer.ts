import { classOf, describe, invalid, WeftError } from '../base/error.js';
import {
  checkDims,
  checkFlag,
  checkFunction,
  checkInteger,
  checkKeys,
  checkList,
  checkSignal,
} from '../base/options.js';
import type { Tensor } from '../base/tensor.js';
import type { SaveOptions } from '../base/types.js';
import { DISPOSE } from '../engine/disposal.js';
import { popValue } from '../engine/values.js';
import { fileOfChunks } from '../io/files/file.js';
import { withUtf8Json } from '../io/files/json.js';
import { narrowingOnLoad } from '../model/narrowing.js';
import { context } from '../ops/context.js';
import { type Handle, popHandles, pushOperand, scope } from '../ops/handle.js';
import { modelAsFile } from '../ops/models.js';
import { ops } from '../ops/operators.js';
import { Owned } from '../ops/owned.js';
import { locate } from '../ops/sites.js';
import { flatten, type Handles, type Leaves, leafPaths, type Structure, unflatten } from '../ops/structure.js';
import { type TraceOptions, Variants } from '../ops/trace.js';
import type { Traced } from '../ops/traced.js';
import { activeTrace, leafValue } from '../ops/tracing.js';
import type { RecomputeOptions } from './grad.js';
import type { Optimizer } from './optimizers.js';
import { AUX_RESULT, type Loss, stepFunction, Variables } from './step-function.js';

export interface TrainerOptions<State = unknown>
  extends RecomputeOptions,
    Pick<TraceOptions, 'signature' | 'cacheSize'> {
  /** Tensors that change without being trained. The loss takes them after the batch, and returns `[loss, next]`. */
  state?: State;
  /** The loss returns an array that ends with any other results, and `step` returns `[loss, those]`. */
  hasAux?: boolean;
  /** For the trainer's own random numbers. By default it is drawn from those that `init` seeds. */
  seed?: number;
}

const OPTIONS = ['state', 'hasAux', 'seed', 'signature', 'cacheSize', 'recompute', 'memoryBudget', 'dims'];

/** As Trainer::Role in the engine. */
const ROLE = { state: 0, parameter: 1, decayingParameter: 2 };

// How long an awaited step keeps the thread before it lets events through.
const SLICE_MS = 10;

interface BatchRun {
  variant: Traced;
  run: number;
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
  readonly #evaluations: Variants;
  readonly #hasAux: boolean;
  /** `dims` has the largest sizes so far of the signature's symbols. */
  readonly #planning: RecomputeOptions & { dims: Record<string, number> };
  #isStepping = false;
  #stepCount = 0;
  #gradientNorm = Number.NaN;

  /** @internal */
  constructor(loss: Loss, params: unknown, optimizer: Optimizer, options: TrainerOptions) {
    checkFunction(loss, 'the loss');
    if (!optimizer?.settings) throw invalid(`the optimiser is ${describe(optimizer)}: expected sgd() or adamW()`);
    checkKeys(options, 'trainer', OPTIONS);
    const { state, hasAux = false, seed, signature, cacheSize, recompute, memoryBudget, dims = {} } = options;
    checkDims(dims);
    if (seed !== undefined) checkInteger(seed, 'seed', 0);
    const [trained, carried] = [flatten(params, 'params'), flatten(state, 'state')];
    if (trained.leaves.length === 0) throw invalid('params holds no tensor');
    this.#optimizer = optimizer;
    this.#hasAux = checkFlag(hasAux, 'hasAux');
    this.#params = new Variables(trained.structure, trained.leaves, 'params');
    this.#state = new Variables(carried.structure, carried.leaves, 'state');
    this.#planning = { recompute, memoryBudget, dims: { ...dims } };
    const objective = { loss, params: this.#params, state: this.#state, hasState: state !== undefined, hasAux };
    const step = stepFunction(objective, this.#planning);
    this.#variants = new Variants(step, 'step', { signature, cacheSize });
    // A derivative by nothing has no backward pass, but splits a large loss as a step does.
    this.#evaluations = new Variants(stepFunction(objective, { argnums: [] }), 'evaluate', { signature, cacheSize });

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
    this.#checkIdle();
    const rate = this.#optimizer.learningRate(this.#stepCount);
    return this.#withBatch(batch, (variant, count) => {
      engine.check(engine.native.stepTrainer(id, variant.fn.id, count, rate));
      return this.#takeResults(variant);
    });
  }

  /**
   * One update from the mean gradient of these batches, each a list of `step`'s arguments. It lets events through
   * meanwhile, and gives the mean loss. If it is aborted or fails, nothing has changed.
   */
  async stepAsync(batches: readonly Batch[], options: { signal?: AbortSignal } = {}): Promise<Result> {
    const { signal } = checkKeys(options, 'stepAsync', ['signal']);
    checkSignal(signal);
    const { id, engine } = this.#owned;
    this.#checkIdle();
    const all = checkList(batches, 'batches').map((batch, i) => checkList(batch, `batches[${i}]`));
    if (all.length === 0) throw invalid('batches is empty');
    const rate = this.#optimizer.learningRate(this.#stepCount);
    const step = engine.call((native) => native.beginStep(id, rate, all.length));
    const runs: BatchRun[] = [];
    this.#isStepping = true;
    try {
      // All the batches are copied now, so that the caller may reuse them.
      for (const batch of all) {
        this.#withBatch(batch, (variant, count) =>
          runs.push({ variant, run: engine.check(engine.native.startBatch(step, variant.fn.id, count)) }),
        );
      }
      let result: Result | undefined;
      for (const each of runs) result = await this.#finish(each, each === runs.at(-1), signal);
      return result as Result;
    } finally {
      this.#isStepping = false;
      for (const { run } of runs) engine.release(run);
      engine.release(step);
    }
  }

  /** What `step` would return, but nothing changes, and nothing holds on to the parameters. */
  evaluate(...batch: Batch): Result {
    return scope(() =>
      this.#evaluations.forArguments(batch, ({ fn, structure }, leaves) => {
        const variables = this.#values(0, this.#params.names.length + this.#state.names.length);
        const results = unflatten<unknown[]>(structure, fn.call([...leaves, ...variables]));
        const loss = ops.cast(results[0] as Handle, { to: 'float64' }).read().data[0];
        return this.#hasAux ? [loss, results[AUX_RESULT]] : loss;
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
    this.#checkIdle();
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
        native.openFile(read, { name: '', size: source.size, defers: false, narrowing: narrowingOnLoad({}) }),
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
    this.#evaluations.cache.clear();
    this.#owned.dispose();
  }

  [DISPOSE](): void {
    this.dispose();
  }

  #checkIdle(): void {
    if (activeTrace()) throw invalid('a trainer cannot step while a function is traced');
    if (this.#isStepping) throw invalid('a step is under way: await it first');
  }

  /** A budget that was met for smaller sizes says nothing of these, so the step is then planned again. */
  #planFor(batch: readonly unknown[]): void {
    const { dims, recompute, memoryBudget } = this.#planning;
    if (recompute === undefined && memoryBudget === undefined) return;
    const grown = [...this.#variants.sizesIn(batch)].filter(([symbol, size]) => !(size <= dims[symbol]));
    if (grown.length === 0) return;
    this.#planning.dims = { ...dims, ...Object.fromEntries(grown) };
    if (memoryBudget === undefined) return;
    this.#variants.cache.clear();
    try {
      this.#variants.forArguments(batch, () => {});
    } catch (error) {
      this.#planning.dims = dims;
      throw error;
    }
  }

  /** Calls `use` with the batch on the engine's stack. */
  #withBatch<T>(batch: readonly unknown[], use: (variant: Traced, count: number) => T): T {
    const { engine } = this.#owned;
    this.#planFor(batch);
    return this.#variants.forArguments(batch, (variant, leaves) =>
      engine.enter(() => {
        for (const leaf of leaves) pushOperand(engine, leafValue(leaf), 'the batch');
        try {
          return use(variant, leaves.length);
        } catch (error) {
          throw locate(error, variant.fn.origin);
        }
      }),
    );
  }

  /** Takes from the engine's stack what the end of a step has left there. */
  #takeResults({ structure }: Traced): Result {
    const { engine } = this.#owned;
    const [loss, norm] = (popValue(engine) as Tensor<'float64'>).data;
    this.#stepCount++;
    this.#gradientNorm = norm;
    if (!this.#hasAux) return loss as Result;
    const before = new Array(1 + this.#params.names.length + this.#state.names.length);
    const others = popHandles(engine, leafPaths(structure).length - before.length);
    return [loss, unflatten((structure as Structure[])[AUX_RESULT], [...before, ...others])] as Result;
  }

  /** Only the last run of a step has results. */
  async #finish({ variant, run }: BatchRun, isLast: boolean, signal?: AbortSignal): Promise<Result | undefined> {
    const { engine } = this.#owned;
    let result: Result | undefined;
    const slice = (): boolean => {
      const hasEnded = engine.check(engine.native.advanceRun(run, SLICE_MS));
      if (hasEnded && isLast) result = this.#takeResults(variant);
      return hasEnded;
    };
    for (;;) {
      await context().host.nextTask();
      signal?.throwIfAborted();
      this.#owned.checkAlive();
      try {
        if (engine.enter(slice)) return result;
      } catch (error) {
        throw locate(error, variant.fn.origin);
      }
    }
  }

  #values(first: number, count: number): Handle[] {
    const { id, engine } = this.#owned;
    return engine.enter((native) => popHandles(engine, engine.check(native.trainerValues(id, first, count))));
  }

  #read<T>({ structure, names }: Variables, first: number): T {
    return unflatten(structure, this.#values(first, names.length));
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
