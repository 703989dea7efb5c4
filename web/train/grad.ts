import { describe, invalid, WeftError } from '../base/error.js';
import { checkDims, checkFunction, checkKeys } from '../base/options.js';
import { DISPOSE } from '../engine/disposal.js';
import type { Graph } from '../model/graph/graph.js';
import { context } from '../ops/context.js';
import type { EngineFunction } from '../ops/function.js';
import { dispose, type Handle } from '../ops/handle.js';
import { modelAsGraph } from '../ops/models.js';
import { describeStructure, type Handles, type Leaves, type Structure, unflatten } from '../ops/structure.js';
import { type AnyFunction, derive, FORM, type Primal, type Request, tracePrimal } from './derive.js';

export interface RecomputeOptions {
  /** `'auto'` chooses the blocks to recompute that need the least memory, in place of any checkpoints. */
  recompute?: 'auto';
  /**
   * The most bytes that a call may hold at once, arguments and gradients included. As little is recomputed as that
   * allows, in place of any checkpoints.
   */
  memoryBudget?: number;
  /** Inside a trace with symbolic sizes: the largest that each will be, for which those two plan. */
  dims?: Readonly<Record<string, number>>;
}

export interface GradOptions<Argnums = number | readonly number[]> extends RecomputeOptions {
  /** The argument to differentiate by, or a list of them, which gives a list of gradients. The default is 0. */
  argnums?: Argnums;
  /** The function returns `[value, extras]`, and `extras` is passed on. */
  hasAux?: boolean;
}

export interface GradientFunction<Args extends readonly unknown[] = unknown[], Result = unknown> extends Disposable {
  (...args: Args): Result;
  /** The graph of a call with these arguments, before and after recomputation. It does not run. */
  graphs(...args: Args): { before: Graph; after: Graph };
  /** Frees the programs that it has compiled. */
  dispose(): void;
}

/** The gradients by `Argnums` of a function with these arguments. */
export type Gradients<Args extends readonly unknown[], Argnums> = Argnums extends number
  ? Handles<Args[Argnums]>
  : { -readonly [K in keyof Argnums]: Gradients<Args, Argnums[K]> };

const KEPT_PROGRAMS = 8;

/** The gradients of the latest distinct traces, the last used first. */
class Programs {
  readonly #entries: { key: string; primal: EngineFunction; program: EngineFunction }[] = [];

  get(primal: Primal, request: Request): EngineFunction {
    // A budget is met for one number of threads.
    const { engine, threads } = context();
    const key = [engine.binary, threads, primal.sources].join();
    const index = this.#entries.findIndex((entry) => entry.key === key && entry.primal.equals(primal.fn));
    const [entry] =
      index < 0 ? [{ key, primal: primal.fn, program: derive(primal, request)[0] }] : this.#entries.splice(index, 1);
    this.#entries.unshift(entry);
    this.trim(KEPT_PROGRAMS);
    return entry.program;
  }

  holds(fn: EngineFunction): boolean {
    return this.#entries.some(({ primal }) => primal === fn);
  }

  trim(count: number): void {
    for (const { primal, program } of this.#entries.splice(count)) {
      primal.dispose();
      program.dispose();
    }
  }
}

const OPTIONS = ['argnums', 'hasAux', 'recompute', 'memoryBudget', 'dims'];

function checkOptions(options: GradOptions, owner: string): Omit<Request, 'form'> {
  const { argnums = 0, recompute, memoryBudget, dims = {} } = checkKeys(options, owner, OPTIONS);
  if (![argnums].flat().every((index) => Number.isInteger(index) && index >= 0)) {
    throw invalid(`argnums is ${describe(argnums)}: expected an index of an argument, or a list of them`);
  }
  if (recompute !== undefined && recompute !== 'auto')
    throw invalid(`recompute is ${describe(recompute)}: expected "auto"`);
  if (memoryBudget !== undefined && !(typeof memoryBudget === 'number' && memoryBudget >= 0)) {
    throw invalid(`memoryBudget is ${describe(memoryBudget)}: expected a number of bytes`);
  }
  return {
    dims: checkDims(dims),
    isAutomatic: recompute === 'auto',
    memoryBudget: memoryBudget && Math.floor(Math.min(memoryBudget, Number.MAX_SAFE_INTEGER)),
  };
}

/** The engine differentiates the first leaf of the result. */
function checkResult(structure: Structure, hasAux: boolean, name: string): void {
  if (hasAux ? Array.isArray(structure) && structure.length === 2 && structure[0] === 0 : structure === 0) return;
  const expected = hasAux ? '[value, extras]' : 'one float, or else use hasAux or vjp';
  throw invalid(`${name} returns ${describeStructure(structure)}: expected ${expected}`);
}

function gradientFunction(fn: AnyFunction, options: GradOptions, form: number, entryName: string): never {
  checkFunction(fn, `the argument of ${entryName}()`);
  const request = { ...checkOptions(options, entryName), form };
  const { argnums = 0, hasAux = false } = options;
  const indices = [argnums].flat();
  const name = fn.name || 'function';
  const programs = new Programs();
  let isDisposed = false;

  // The function is traced at every call, so what it closes over is never stale.
  const withPrimal = <T>(args: unknown[], use: (primal: Primal) => T): T => {
    if (isDisposed) throw new WeftError('disposed', `the gradient of "${name}" was disposed`);
    const missing = indices.find((index) => index >= args.length);
    if (missing !== undefined) throw invalid(`${name} was given ${args.length} arguments, but argnums has ${missing}`);
    const primal = tracePrimal(fn, name, args, indices);
    try {
      checkResult(primal.structure, hasAux, name);
      return use(primal);
    } finally {
      dispose(primal.captures);
      if (!programs.holds(primal.fn)) primal.fn.dispose();
    }
  };

  const gradient = (...args: unknown[]): unknown =>
    withPrimal(args, (primal) => {
      const outputs = programs.get(primal, request).call(primal.operands, { entry: gradient });
      const all = primal.arrange(outputs.splice(outputs.length - primal.sources.length));
      const gradients = typeof argnums === 'number' ? all[argnums] : argnums.map((index) => all[index]);
      if (form === FORM.valueAndGradients) return [unflatten(primal.structure, outputs), gradients];
      return hasAux ? [gradients, unflatten<unknown[]>(primal.structure, [null, ...outputs])[1]] : gradients;
    });

  const graphs = (...args: unknown[]): { before: Graph; after: Graph } =>
    withPrimal(args, (primal) => {
      const functions = derive(primal, { ...request, dump: true });
      try {
        const { inputs, outputs } = functions[0].ports;
        const values = outputs.length - primal.sources.length;
        const names = [
          ...inputs.map((_, i) => `input_${i}`),
          ...outputs.map((_, i) => (i < values ? `output_${i}` : `gradient_${primal.sources[i - values]}`)),
        ];
        const [after, before] = functions.map((each) => modelAsGraph(each.model(names)));
        return { before, after };
      } finally {
        for (const each of functions) each.dispose();
      }
    });

  const free = (): void => {
    isDisposed = true;
    programs.trim(0);
  };
  Object.defineProperty(gradient, 'name', { value: `${entryName}(${name})` });
  return Object.assign(gradient, { graphs, dispose: free, [DISPOSE]: free }) as never;
}

// biome-ignore-start lint/suspicious/noExplicitAny: parameters with no annotation must be usable as operands.

/** Returns a function that gives the gradient of `fn`, which must return one float, in the structure of its argument. */
export function grad<Args extends any[], Extras, const Argnums extends number | readonly number[] = 0>(
  fn: (...args: Args) => readonly [Handle, Extras],
  options: GradOptions<Argnums> & { hasAux: true },
): GradientFunction<Leaves<Args>, [Gradients<Args, Argnums>, Handles<Extras>]>;
export function grad<Args extends any[], const Argnums extends number | readonly number[] = 0>(
  fn: (...args: Args) => Handle,
  options?: GradOptions<Argnums>,
): GradientFunction<Leaves<Args>, Gradients<Args, Argnums>>;
export function grad(fn: AnyFunction, options: GradOptions = {}): unknown {
  return gradientFunction(fn, options, FORM.gradients, 'grad');
}

/** As `grad`, but the function that it returns gives `[what fn returns, gradient]`. */
export function valueAndGrad<Args extends any[], Result, const Argnums extends number | readonly number[] = 0>(
  fn: (...args: Args) => Result,
  options: GradOptions<Argnums> = {},
): GradientFunction<Leaves<Args>, [Handles<Result>, Gradients<Args, Argnums>]> {
  return gradientFunction(fn as AnyFunction, options, FORM.valueAndGradients, 'valueAndGrad');
}

// biome-ignore-end lint/suspicious/noExplicitAny: see above.
