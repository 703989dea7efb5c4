import { classOf, describe, invalid, WeftError } from '../base/error.js';
import { pick } from '../base/feeds.js';
import { checkInteger, checkKeys, checkName, checkNames, checkRecord } from '../base/options.js';
import type { Tensor } from '../base/tensor.js';
import type { AdapterFiles } from '../base/types.js';
import { DISPOSE } from '../engine/disposal.js';
import { popValue } from '../engine/values.js';
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS } from '../io/files/adapter-files.js';
import { callEngine, context } from '../ops/context.js';
import { type Handle, pushOperand } from '../ops/handle.js';
import { type FunctionFeeds, Import, type ImportedModel, type Weights } from '../ops/import.js';
import { Owned } from '../ops/owned.js';
import { leafValue } from '../ops/tracing.js';
import { checkPositive } from './optimizers.js';

export interface LoraOptions {
  /** By default 16. */
  rank?: number;
  /** An update is scaled by `alpha / rank`. By default twice the rank. */
  alpha?: number;
  /** The last parts of the names of linear layers, such as 'q_proj'. By default all of them but `lm_head`. */
  targets?: readonly string[];
  /** For the first values. By default it is drawn from the numbers that `init` seeds. */
  seed?: number;
}

export interface AdapterSaveOptions {
  /** A folder (in Node), which is made if need be. */
  to?: string | URL;
  /** The model's name on the hub, by which PEFT finds it. */
  baseModel?: string;
}

export interface Lora extends Disposable {
  /** The adapted model's outputs by name. */
  fn(params: Weights, feeds: FunctionFeeds): Record<string, Handle>;
  /** The adapter's matrices, by PEFT's names for them. As they start, they change nothing. */
  params: Record<string, Handle>;
  /** PEFT's two files, by name. The option `adapter` takes them, or their folder. */
  save(params: Weights, options?: AdapterSaveOptions): Promise<AdapterFiles>;
  /** The model that it was made from goes on working. */
  dispose(): void;
}

/** @internal */
export const DEFAULT_RANK = 16;
const MOST_RANK = 4096;

function writeFiles(files: AdapterFiles, to: unknown): void {
  const { host } = context();
  if (!['String', 'URL'].includes(classOf(to))) throw invalid(`to is ${describe(to)}: expected a folder`);
  if (!host.writeLocal)
    throw new WeftError('unsupported', 'only Node can save to a folder: keep the files that it returns');
  host.makeLocalFolder?.(String(to));
  for (const [name, bytes] of Object.entries(files)) host.writeLocal(`${to}/${name}`, (sink) => sink(bytes));
}

/** Adds a low-rank adapter to a model from `importModel`, whose own weights stay as they are, quantised or not. */
export function lora(model: ImportedModel, options: LoraOptions = {}): Lora {
  const base = Import.behind(model);
  const { rank = DEFAULT_RANK, targets, seed } = checkKeys(options, 'lora', ['rank', 'alpha', 'targets', 'seed']);
  if (checkInteger(rank, 'rank', 1) > MOST_RANK) throw invalid(`rank is ${rank}: the limit is ${MOST_RANK}`);
  if (targets !== undefined && checkNames(targets, 'targets').length === 0) throw invalid('targets is empty');
  if (seed !== undefined) checkInteger(seed, 'seed', 0);
  const settings = { rank, alpha: checkPositive(options.alpha ?? 2 * rank, 'alpha'), targets: targets ?? [], seed };
  const { names, isDecoder, ...made } = callEngine((native) => native.addAdapter(base.id, settings));
  const adapter = new Owned(made.adapter, 'the adapter');
  const adapted = new Import(made.model);

  const checkOwn = (params: Weights): void => {
    const stranger = Object.keys(checkRecord(params, 'params')).find((name) => !names.includes(name));
    if (stranger !== undefined) throw invalid(`params has "${stranger}", which is no matrix of the adapter`);
    const missing = names.find((name) => params[name] === undefined);
    if (missing !== undefined) throw invalid(`params lacks "${missing}"`);
  };
  const fn = (params: Weights, feeds: FunctionFeeds): Record<string, Handle> => adapted.call(params, feeds, fn);
  const save = async (params: Weights, saving: AdapterSaveOptions = {}): Promise<AdapterFiles> => {
    checkOwn(params);
    const { to, baseModel = '' } = checkKeys(saving, 'save', ['to', 'baseModel']);
    const { id, engine } = adapter;
    const files = engine.enter((native) => {
      for (const name of names) pushOperand(engine, leafValue(params[name]), `the matrix "${name}"`);
      engine.check(native.writeAdapter(id, isDecoder, checkName(baseModel, 'baseModel')));
      const popBytes = (): Uint8Array => (popValue(engine) as Tensor<'uint8'>).data;
      return { [ADAPTER_CONFIG]: popBytes(), [ADAPTER_WEIGHTS]: popBytes() };
    });
    if (to !== undefined) writeFiles(files, to);
    return files;
  };
  const dispose = (): void => {
    adapted.dispose();
    adapter.dispose();
  };
  return { fn, params: pick(adapted.params, names), save, dispose, [DISPOSE]: dispose } as unknown as Lora;
}
