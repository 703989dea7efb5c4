// Models and graphs as functions.

import { describe, invalid } from '../base/error.js';
import { checkRecord, checkSignal } from '../base/options.js';
import type { Feed } from '../base/tensor.js';
import type { LoadOptions, ModelSource, SaveOptions, ValueType } from '../base/types.js';
import { DISPOSE } from '../engine/disposal.js';
import type { Host } from '../engine/host.js';
import type { TypedPort } from '../engine/records.js';
import { decodeType } from '../engine/types.js';
import { withCache } from '../io/cache/load-cache.js';
import { plainSource } from '../io/files/locate.js';
import { Graph } from '../model/graph/graph.js';
import type { Prepare } from '../model/load.js';
import { changesWeights, readSource } from '../model/read.js';
import { callEngine, checkEngine, context, ensureStarted } from './context.js';
import { EngineFunction } from './function.js';
import { dispose, type Handle, keep, popHandles, pushOperand } from './handle.js';
import { modelAsFile, modelAsGraph } from './models.js';
import { Owned } from './owned.js';
import { Recent } from './recent.js';
import type { Entry } from './sites.js';
import { isBranch, isTensorLike, type Leaf } from './structure.js';
import { leafValue } from './tracing.js';

export type ImportOptions = Pick<
  LoadOptions,
  'externalData' | 'signal' | 'onProgress' | 'cache' | 'headers' | 'sha256' | 'weights' | 'weightTypes' | 'adapter'
>;

export type Weights = Readonly<Record<string, Leaf>>;
export type FunctionFeeds = Readonly<Record<string, Leaf | Feed>>;

export interface ImportedModel extends Disposable {
  /** The model's outputs by name. `params` may hold any of its params and buffers; for the rest it uses its own. */
  fn(params: Weights, feeds: FunctionFeeds): Record<string, Handle>;
  /** The float weights that training may change, by their names in the file. */
  params: Record<string, Handle>;
  /** Its other float constants: scalars, running statistics, and the settings of operators. */
  buffers: Record<string, Handle>;
  inputs: (ValueType & { name: string })[];
  outputs: (ValueType & { name: string })[];
  /** The model with these weights, and with its own names, metadata and symbolic dimensions. */
  save(params?: Weights, options?: SaveOptions & { to?: undefined }): Promise<Uint8Array>;
  save(params: Weights, options: SaveOptions): Promise<Uint8Array | undefined>;
  graph(params?: Weights): Graph;
  dispose(): void;
}

/** Takes one value for each input, or one object of them by name. */
export interface GraphFunction extends Disposable {
  (feeds: FunctionFeeds): Record<string, Handle>;
  (...inputs: (Leaf | Feed)[]): Record<string, Handle>;
  dispose(): void;
}

const MOST_BINDINGS = 8;

const decodePort = ({ name, type }: TypedPort): ValueType & { name: string } => ({ name, ...decodeType(type) });

const imports = new WeakMap<ImportedModel, Import>();

/** @internal */
export class Import {
  readonly name: string;
  readonly inputs: ImportedModel['inputs'];
  readonly outputs: ImportedModel['outputs'];
  readonly params: Record<string, Handle>;
  readonly buffers: Record<string, Handle>;
  readonly #owned: Owned;
  readonly #weights: ReadonlyMap<string, Handle>;
  /** A function for each choice of weights and inputs. */
  readonly #bound = new Recent<EngineFunction>(MOST_BINDINGS, (fn) => fn.dispose());

  /** Uses up the model. */
  constructor(model: number) {
    const { engine } = context();
    let id: number;
    try {
      id = callEngine((native) => native.importModel(model));
    } finally {
      engine.release(model);
    }
    this.#owned = new Owned(id, 'the imported model');
    const { name, inputs, outputs, weights } = callEngine((native) => native.describeImport(id));
    const handles = engine.enter((native) => keep(popHandles(engine, engine.check(native.pushWeights(id)))));
    const entries = weights.map((weight, i) => [weight.name, handles[i]] as const);
    this.#weights = new Map(entries);
    this.params = Object.fromEntries(entries.filter((_, i) => weights[i].isParameter));
    this.buffers = Object.fromEntries(entries.filter((_, i) => !weights[i].isParameter));
    this.inputs = inputs.map(decodePort);
    this.outputs = outputs.map(decodePort);
    this.name = name || 'model';
  }

  static behind(model: ImportedModel): Import {
    const found = imports.get(model);
    if (!found) throw invalid(`the model is ${describe(model)}: expected what importModel gives`);
    return found;
  }

  get id(): number {
    return this.#owned.id;
  }

  /** Those that are not the model's own, which it can pack and fold. */
  #replaced(params: Weights): [string, Leaf][] {
    return Object.entries(checkRecord(params, 'params')).filter(([name, value]) => {
      if (!this.#weights.has(name)) throw invalid(`params has "${name}", which is no weight of the model`);
      return value !== this.#weights.get(name) || (value as Handle).disposed;
    });
  }

  call(params: Weights, feeds: FunctionFeeds, entry: Entry): Record<string, Handle> {
    const { id } = this.#owned;
    for (const name of Object.keys(checkRecord(feeds, 'feeds'))) {
      if (this.inputs.some((input) => input.name === name)) continue;
      throw invalid(
        `the model has no input "${name}": its inputs are ${this.inputs.map((input) => `"${input.name}"`).join(', ')}`,
      );
    }
    const given = new Map([...this.#replaced(params), ...Object.entries(feeds).filter(([, value]) => value !== null)]);
    const names = [...given.keys()];
    const key = JSON.stringify(names);
    const fn =
      this.#bound.get(key) ??
      this.#bound.add(
        key,
        new EngineFunction(
          callEngine((native) => native.bindImport(id, names)),
          { name: this.name, sites: [] },
        ),
      );
    const results = fn.call([...given.values()] as Leaf[], { entry });
    return Object.fromEntries(this.outputs.map(({ name }, i) => [name, results[i]]));
  }

  model(params: Weights): number {
    const replaced = this.#replaced(params);
    const { id } = this.#owned;
    const names = replaced.map(([name]) => name);
    return callEngine(
      (native) => native.withWeights(id, names),
      (engine) => {
        for (const [name, value] of replaced) pushOperand(engine, leafValue(value), `the weight "${name}"`);
      },
    );
  }

  readonly dispose = (): void => {
    this.#owned.dispose();
    this.#bound.clear();
    dispose(this.#weights);
  };
}

function importGraph(graph: Graph): Import {
  if (!(graph instanceof Graph)) throw invalid(`the graph is ${describe(graph)}: expected a Graph`);
  checkEngine(graph.engine, 'the graph');
  return new Import(graph.snapshot());
}

/** The graph as it now is, as a function that runs eagerly or inside a trace, and returns its outputs by name. */
export function fromGraph(graph: Graph): GraphFunction {
  const model = importGraph(graph);
  const fn = (...args: unknown[]): Record<string, Handle> => {
    const [first] = args;
    // An input may itself be called "data", so that key alone does not make a tensor.
    const isByName = args.length === 1 && isBranch(first) && !Array.isArray(first) && !isTensorLike(first);
    if (isByName) return model.call({}, first as FunctionFeeds, fn);
    const { name, inputs } = model;
    if (args.length > inputs.length)
      throw invalid(`${name}: was given ${args.length} arguments: expected ${inputs.length}`);
    return model.call({}, Object.fromEntries(args.map((value, i) => [inputs[i].name, value])) as FunctionFeeds, fn);
  };
  return Object.assign(fn, { dispose: model.dispose, [DISPOSE]: model.dispose }) as unknown as GraphFunction;
}

async function importFile(
  host: Host,
  given: ModelSource,
  givenOptions: ImportOptions,
  prepare?: Prepare,
): Promise<Import> {
  const [source, options] = plainSource(host, given, givenOptions);
  checkSignal(options.signal);
  const starting = ensureStarted(host);
  starting.catch(() => {});
  return withCache(host, options, async (cache) => {
    const [engine, parsed] = await readSource({ host, options, cache }, starting, source);
    try {
      prepare?.(engine, parsed);
    } catch (error) {
      engine.release(parsed);
      throw error;
    }
    return new Import(parsed);
  });
}

/** @internal */
export async function importFrom(
  host: Host,
  source: ModelSource | Graph,
  options: ImportOptions = {},
  prepare?: Prepare,
): Promise<ImportedModel> {
  // One of another engine, such as the GPU's, comes as a file.
  const needsReading = changesWeights(checkRecord(options, 'options'));
  if (source instanceof Graph && (needsReading || source.engine !== (await ensureStarted(host)))) {
    return importFrom(host, await source.save(), options);
  }
  const model = source instanceof Graph ? importGraph(source) : await importFile(host, source, options, prepare);
  const fn = (params: Weights, feeds: FunctionFeeds): Record<string, Handle> => model.call(params, feeds, fn);
  const { params, buffers, inputs, outputs, dispose } = model;
  const imported = {
    fn,
    params,
    buffers,
    inputs,
    outputs,
    save: async (weights: Weights = {}, saving: SaveOptions = {}) => modelAsFile(model.model(weights), saving),
    graph: (weights: Weights = {}) => modelAsGraph(model.model(weights)),
    dispose,
    [DISPOSE]: dispose,
  } as unknown as ImportedModel;
  imports.set(imported, model);
  return imported;
}
