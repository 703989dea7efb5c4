import type { DType } from '../base/dtypes.js';
import { describe, WeftError } from '../base/error.js';
import type { Feed, GpuTensor, Value } from '../base/tensor.js';
import type { ValueInfo } from '../base/types.js';
import type { Model } from '../model/model.js';
import type { RunSettings } from '../model/runner.js';
import { checkOptions, type Loaded } from './options.js';
import { Tensor } from './tensor.js';

export type ValueMetadata =
  | { name: string; isTensor: true; type: DType; shape: readonly (number | string)[] }
  | { name: string; isTensor: false };

export type OnnxValueMap = Record<string, Tensor>;
/** Output names; or by name, null or a tensor to fill. */
export type Fetches = readonly string[] | Readonly<Record<string, Tensor | null>>;

export interface RunOptions {
  terminate?: boolean;
  /** Refused unless empty, since the results would be those of the model without them. */
  activeLoraAdapters?: readonly unknown[];
  /** Not in onnxruntime: aborts the run. */
  signal?: AbortSignal;
  [option: string]: unknown;
}

/** By its form, because an app may hold a second copy of the class, or onnxruntime-common's own. */
function isTensor(value: unknown): value is Tensor {
  return typeof (value as Tensor | null)?.type === 'string' && Array.isArray((value as Tensor).dims);
}

function metadataOf({ name, dtype, shape, kind, optional }: ValueInfo): ValueMetadata {
  if (kind || optional) return { name, isTensor: false };
  return { name, isTensor: true, type: dtype, shape: (shape ?? []).map((dim) => (dim === '?' ? '' : dim)) };
}

function toFeed(value: unknown): Feed {
  if (isTensor(value) && value.location === 'gpu-buffer')
    return { dtype: value.type, shape: value.dims, buffer: value.gpuBuffer };
  if (isTensor(value)) return { dtype: value.type, shape: value.dims, data: value.data };
  return Array.isArray(value) ? value.map(toFeed) : (value as Feed);
}

function fromResult(value: Value | GpuTensor): unknown {
  if (Array.isArray(value)) return value.map(fromResult);
  if (value && 'buffer' in value) {
    const download = async () => (await value.read()).data;
    return Tensor.fromGpuBuffer(value.buffer, {
      dataType: value.dtype,
      dims: value.shape,
      download,
      dispose: value.dispose,
    });
  }
  return value && 'dtype' in value ? new Tensor(value.dtype, value.data, value.shape) : value;
}

function fill(target: Tensor, result: Tensor, name: string): Tensor {
  const [given, needed] = [target, result].map(({ type, dims }) => `${type} [${dims?.join(', ')}]`);
  if (given !== needed) throw new Error(`the tensor given for the output "${name}" is ${given}: expected ${needed}`);
  const bytesOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView) =>
    new Uint8Array(buffer, byteOffset, byteLength);
  if (Array.isArray(result.data)) Object.assign(target.data, result.data);
  else bytesOf(target.data as ArrayBufferView).set(bytesOf(result.data));
  return target;
}

/** All of InferenceSession but `create`, which each host's entry point adds. */
export class Session {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly ValueMetadata[];
  readonly outputMetadata: readonly ValueMetadata[];
  /** Older clients free a session through this. */
  readonly handler: { dispose(): Promise<void> };
  // A function and not a #private model, so that a session still works inside a framework's reactive proxy.
  private readonly compute: Model['run'];
  private readonly resident: readonly string[];

  protected constructor({ model, resident }: Loaded) {
    this.resident = resident;
    this.inputNames = model.inputs.map(({ name }) => name);
    this.outputNames = model.outputs.map(({ name }) => name);
    this.inputMetadata = model.inputs.map(metadataOf);
    this.outputMetadata = model.outputs.map(metadataOf);
    this.handler = { dispose: () => model.dispose() };
    this.compute = model.run.bind(model);
  }

  /** Undefined if the argument is not fetches but options. */
  private fetchesIn(argument: unknown): Map<string, Tensor | null> | undefined {
    if (isTensor(argument)) throw new TypeError('fetches is a Tensor: expected names, or tensors by name');
    if (!Array.isArray(argument)) {
      const wanted = Object.entries(checkOptions(argument as Record<string, Tensor | null>)).filter(
        ([name, value]) => this.outputNames.includes(name) && (value === null || isTensor(value)),
      );
      return wanted.length > 0 ? new Map(wanted as [string, Tensor | null][]) : undefined;
    }
    if (argument.length === 0) throw new TypeError('fetches is empty: expected at least one name');
    for (const name of argument) {
      if (typeof name !== 'string') throw new TypeError(`fetches holds ${describe(name)}: expected names`);
      if (!this.outputNames.includes(name)) {
        throw new RangeError(`fetches holds "${name}": the outputs are ${this.outputNames.join(', ')}`);
      }
    }
    return new Map(argument.map((name) => [name, null]));
  }

  run(feeds: Readonly<OnnxValueMap>, options?: RunOptions): Promise<OnnxValueMap>;
  run(feeds: Readonly<OnnxValueMap>, fetches: Fetches, options?: RunOptions): Promise<OnnxValueMap>;
  async run(feeds: Readonly<OnnxValueMap>, second?: Fetches | RunOptions, third?: RunOptions): Promise<OnnxValueMap> {
    if (typeof feeds !== 'object' || feeds === null || Array.isArray(feeds) || isTensor(feeds)) {
      throw new TypeError(`feeds is ${describe(feeds)}: expected an object of tensors by input name`);
    }
    const fetches = this.fetchesIn(second);
    const { terminate, activeLoraAdapters, signal } = checkOptions(fetches ? third : (second as RunOptions));
    if (terminate) throw new Error('the run was not started, as its option terminate is set');
    if (activeLoraAdapters?.length) throw new WeftError('unsupported', 'activeLoraAdapters is not supported');
    // Only the inputs are passed on: to `Model.run`, any other name would replace an inner value.
    const inputs = this.inputNames.map((name) => {
      if (feeds[name] === undefined) throw new Error(`the input "${name}" is missing from the feeds`);
      return [name, toFeed(feeds[name])];
    });
    if ([...(fetches?.values() ?? [])].some((target) => target?.location === 'gpu-buffer')) {
      throw new WeftError(
        'unsupported',
        'an output cannot be written into a given GPU tensor: use preferredOutputLocation',
      );
    }
    const resident = this.resident.filter((name) => !fetches || fetches.get(name) === null);
    // onnxruntime-node starts each run from the event loop.
    const settings: RunSettings = { outputs: fetches && [...fetches.keys()], resident, signal, yieldAfterMs: 0 };
    const results = await this.compute<Value | GpuTensor>(Object.fromEntries(inputs), settings);
    return Object.fromEntries(
      Object.entries(results).map(([name, value]) => {
        const [target, result] = [fetches?.get(name), fromResult(value) as Tensor];
        return [name, target ? fill(target, result, name) : result];
      }),
    );
  }

  release(): Promise<void> {
    return this.handler.dispose();
  }

  /** Accepted, and without effect: `Model.profile` measures a run. */
  startProfiling(): void {}
  endProfiling(): void {}
}
