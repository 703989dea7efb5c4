import { invalid, WeftError } from '../base/error.js';
import { checkFunction, checkInteger, checkKeys, checkList, checkName, checkRecord } from '../base/options.js';
import type { SaveOptions, ValueType } from '../base/types.js';
import { DISPOSE } from '../engine/disposal.js';
import type { Graph } from '../model/graph/graph.js';
import { modelAsFile, modelAsGraph } from './models.js';
import { Recent } from './recent.js';
import { type ArgumentSpec, describeType, portNames, Signature } from './signature.js';
import {
  describeStructure,
  flatten,
  type Handles,
  type Leaf,
  type Leaves,
  type Structure,
  unflatten,
} from './structure.js';
import { disposeTraced, type Traced, traceFlat } from './traced.js';
import { typeOfLeaf } from './tracing.js';

export interface TraceOptions {
  /** For errors and saved models. The default is the function's own. */
  name?: string;
  /** One entry for each argument. The function is then traced once, for all sizes that this allows. */
  signature?: readonly ArgumentSpec[];
  /** How many traces to keep, each for one structure and set of shapes. The default is 32. */
  cacheSize?: number;
}

/** Which trace to export: that for arguments like `args`, or else the signature's, or else the one last called. */
export interface ExportOptions<Args> {
  args?: Args;
}

export interface TracedFunction<Args extends readonly unknown[] = unknown[], Result = unknown> extends Disposable {
  (...args: Args): Result;
  /** How many times the JavaScript function has run. */
  readonly traceCount: number;
  /** As `model.save`. The file holds the functions that this one calls, and the tensors that it captured. */
  save(options?: SaveOptions & ExportOptions<Args> & { to?: undefined }): Promise<Uint8Array>;
  save(options: SaveOptions & ExportOptions<Args>): Promise<Uint8Array | undefined>;
  /** An editable copy, which `load` and `fromGraph` take. */
  graph(options?: ExportOptions<Args>): Graph;
  /** Functions that have been traced with calls to it go on working. */
  dispose(): void;
}

interface Variant extends Traced {
  args: Structure;
}

/** Parameters with defaults, and rest parameters, are missing from `length`. */
function mayTakeMore(fn: (...args: never[]) => unknown): boolean {
  const source = String(fn);
  return fn.length === 0 || /=|\.\.\./.test(source.split(/\)|=>/, 1)[0]) || /\barguments\b|\[native code]/.test(source);
}

/** @internal The traces of one JavaScript function. */
export class Variants {
  traceCount = 0;
  isDisposed = false;
  readonly cache: Recent<Variant>;
  readonly #fn: (...args: never[]) => unknown;
  readonly #name: string;
  readonly #signature: Signature | undefined;
  readonly #takesMore: boolean;

  constructor(fn: (...args: never[]) => unknown, name: string, { signature, cacheSize = 32 }: TraceOptions) {
    this.#fn = fn;
    this.#name = name;
    this.#signature = signature === undefined ? undefined : new Signature(signature, name);
    this.#takesMore = mayTakeMore(fn);
    this.cache = new Recent<Variant>(checkInteger(cacheSize, 'cacheSize', 1), disposeTraced);
    if (signature) this.#checkCount(signature.length, 'its signature has', fn.length, this.#takesMore);
  }

  /** Gives `use` the trace for these arguments, and their leaves. */
  forArguments<T>(args: readonly unknown[], use: (variant: Variant, leaves: Leaf[]) => T): T {
    const signature = this.#signature;
    this.#checkCount(
      args.length,
      'was given',
      signature?.structure.length ?? this.#fn.length,
      !signature && this.#takesMore,
    );
    if (signature) {
      const leaves = signature.match(args);
      return this.#with(signature.structure, signature.specs, (variant) => use(variant, leaves));
    }
    const { leaves, structure } = flatten(args, `${this.#name}: arguments`);
    const types = leaves.map((leaf) => typeOfLeaf(leaf, `an argument of ${this.#name}`));
    return this.#with(structure, types, (variant) => use(variant, leaves));
  }

  /** What these arguments make of the signature's symbols. */
  sizesIn(args: readonly unknown[]): Map<string, number> {
    const sizes = new Map<string, number>();
    if (args.length === this.#signature?.structure.length) this.#signature.match(args, sizes);
    return sizes;
  }

  model({ args }: ExportOptions<readonly unknown[]>): number {
    const signature = this.#signature;
    const build = ({ fn, captures, args, structure }: Variant): number => {
      if (captures.length > 0)
        throw invalid(`${this.#name} uses values of the trace around it, so it cannot stand alone`);
      return fn.model(portNames(args, structure, signature?.specs));
    };
    if (args !== undefined) return this.forArguments(checkList(args, 'args'), build);
    if (signature) return this.#with(signature.structure, signature.specs, build);
    this.#checkAlive();
    if (this.cache.latest) return build(this.cache.latest);
    throw invalid(`${this.#name} has not been traced: call it first, or give it a signature or the option args`);
  }

  #checkAlive(): void {
    if (this.isDisposed) throw new WeftError('disposed', `the function "${this.#name}" was disposed`);
  }

  #checkCount(count: number, verb: string, expected: number, orMore: boolean): void {
    if (count === expected || (orMore && count > expected)) return;
    const least = orMore ? 'at least ' : '';
    throw invalid(`${this.#name}: ${verb} ${count} argument${count === 1 ? '' : 's'}: expected ${least}${expected}`);
  }

  #with<T>(args: Structure, types: readonly ValueType[], use: (variant: Variant) => T): T {
    this.#checkAlive();
    const key = this.#signature ? '' : describeStructure(args) + types.map(describeType).join();
    const cached = this.cache.get(key);
    if (cached) return use(cached);
    this.traceCount++;
    const body = (inputs: unknown[]): unknown => this.#fn(...unflatten<never[]>(args, inputs));
    const variant = { ...traceFlat(types, body, { name: this.#name, snapshot: true }), args };
    if (variant.captures.length === 0) return use(this.cache.add(key, variant));
    // It holds values of the trace around it, which mean nothing anywhere else.
    try {
      return use(variant);
    } finally {
      disposeTraced(variant);
    }
  }
}

/**
 * Returns a function that runs as one optimised graph, or becomes a call node inside another trace. `fn` runs once for
 * each structure and set of shapes that it is given, and the tensors that it captures are kept as they were then.
 */
// biome-ignore lint/suspicious/noExplicitAny: parameters with no annotation must be usable as operands.
export function trace<Args extends any[], Result>(
  fn: (...args: Args) => Result,
  options: TraceOptions = {},
): TracedFunction<Leaves<Args>, Handles<Result>> {
  checkFunction(fn, 'the argument of trace()');
  checkKeys(options, 'trace', ['name', 'signature', 'cacheSize']);
  const name = checkName(options.name ?? (fn.name || 'function'), 'name');
  const variants = new Variants(fn as (...args: never[]) => unknown, name, options);
  const traced = (...args: unknown[]): unknown =>
    variants.forArguments(args, ({ fn, captures, structure }, leaves) =>
      unflatten(structure, fn.call([...leaves, ...captures], { entry: traced })),
    );
  const dispose = (): void => {
    variants.isDisposed = true;
    variants.cache.clear();
  };
  type Options = SaveOptions & ExportOptions<unknown[]>;
  Object.defineProperties(traced, { name: { value: name }, traceCount: { get: () => variants.traceCount } });
  return Object.assign(traced, {
    save: async (options: Options = {}) => modelAsFile(variants.model(checkRecord(options, 'options')), options),
    graph: (options: Options = {}) => modelAsGraph(variants.model(checkRecord(options, 'options'))),
    dispose,
    [DISPOSE]: dispose,
  }) as unknown as TracedFunction<Leaves<Args>, Handles<Result>>;
}
