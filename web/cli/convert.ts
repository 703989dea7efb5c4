import { statSync } from 'node:fs';
import { WeftError } from '../base/error.js';
import type { Value } from '../base/tensor.js';
import type { NarrowedWeight } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import type { Model } from '../model/model.js';
import { formatBytes, formatTable, printable } from '../model/profile/text.js';
import { formatOfPath } from '../model/save.js';
import { type Arguments, type Command, UsageError } from './command.js';
import { elementsOf, isTensor } from './elements.js';
import { describeMadeUp, FEED_OPTIONS, type Inputs, withInputs } from './feeds.js';
import { defaultEngine, LOAD_OPTIONS, openModel, RUN_OPTIONS } from './loading.js';
import { formatNumber, paragraphs, showProgress } from './terminal.js';

const MOST_SHOWN = 5;

interface Deviation {
  name: string;
  /** Both are NaN if the shapes differ. */
  maxError: number;
  relativeError: number;
}

type Check = { outputs: Deviation[]; madeUp: Inputs['madeUp'] } | { unmeasured: string };

function deviation(engine: Engine, name: string, exact: Value, rough: Value): Deviation[] {
  if (!isTensor(exact) || !isTensor(rough) || exact.dtype === 'string') return [];
  if (String(exact.shape) !== String(rough.shape)) return [{ name, maxError: Number.NaN, relativeError: Number.NaN }];
  const [a, b] = [elementsOf(engine, exact), elementsOf(engine, rough)];
  let [maxError, errors, norm] = [0, 0, 0];
  for (let i = 0; i < a.length; i++) {
    const error = Object.is(a[i], b[i]) ? 0 : Math.abs(Number(a[i]) - Number(b[i]));
    maxError = Math.max(maxError, error);
    errors += error ** 2;
    if (Number.isFinite(Number(a[i]))) norm += Number(a[i]) ** 2;
  }
  return [{ name, maxError, relativeError: errors === 0 ? 0 : Math.sqrt(errors / norm) }];
}

/** Runs the model and the file that was written on the same inputs. The model is disposed of, to make room. */
async function check(model: Model, path: string, args: Arguments): Promise<Check> {
  const engine = await defaultEngine();
  const runOriginal = async (inputs: Inputs) => ({ ...inputs, exact: await model.run<Value>(inputs.feeds) });
  let original: Awaited<ReturnType<typeof runOriginal>>;
  try {
    original = await withInputs(engine, model, args, runOriginal);
  } catch (error) {
    // Inputs that nobody asked for may not suit the model, which does not make the file any worse.
    const isGuess = !Object.keys(FEED_OPTIONS).some((option) => args.has(option));
    if (isGuess && (error instanceof WeftError || error instanceof UsageError)) return { unmeasured: error.message };
    throw error;
  }
  await model.dispose();
  const { feeds, madeUp, exact } = original;
  const rough = await (await openModel(path, args)).run<Value>(feeds);
  return { outputs: Object.keys(exact).flatMap((name) => deviation(engine, name, exact[name], rough[name])), madeUp };
}

function errorTable(title: string, all: Deviation[]): string {
  const worst = all.toSorted((a, b) => (b.relativeError || 0) - (a.relativeError || 0)).slice(0, MOST_SHOWN);
  const rows = worst.map(({ name, maxError, relativeError }) => [
    `${(100 * relativeError).toFixed(3)}%`,
    formatNumber(maxError),
    name,
  ]);
  const heading = all.length > MOST_SHOWN ? `${title} (the worst ${MOST_SHOWN} of ${all.length})` : title;
  return formatTable([['relative error', 'max error', heading], ...rows], 'rrl');
}

function describeCost(weights: NarrowedWeight[], measured: Check | undefined): string {
  if (weights.length === 0) return 'no weight could be narrowed: the model has no large float weights of a wider type';
  if (!measured) return errorTable('weight', weights);
  const outputs =
    'unmeasured' in measured
      ? [printable(`the error of the outputs was not measured: ${measured.unmeasured}`)]
      : [printable(describeMadeUp(measured.madeUp)), errorTable('output', measured.outputs)];
  return paragraphs(errorTable('weight', weights), ...outputs);
}

export const convert: Command = {
  summary: 'Write a model as .weft, .onnx, .json or .dot',
  operands: ['MODEL', 'OUT'],
  options: {
    format: { value: 'FORMAT', help: 'weft, onnx, json or dot (default: by the extension of OUT)' },
    fix: { value: 'NAME=SIZE', help: 'fix a symbolic dimension in the file, so that more can be folded' },
    keep: { value: 'NAME', help: 'an inner value that must survive optimisation' },
    weights: { value: 'TYPE', help: 'store large weights as float16, int8 or int4, and report the error' },
    'no-check': { help: 'do not run the model to measure that error on its outputs' },
    ...FEED_OPTIONS,
    ...RUN_OPTIONS,
    ...LOAD_OPTIONS,
  },

  async run(args) {
    const [source, to] = args.operands;
    const format = args.choice('format', ['weft', 'onnx', 'json', 'dot']) ?? formatOfPath(to);
    if (!format) throw new UsageError(`${to} does not end in .weft, .onnx, .json or .dot: give --format`);
    const type = args.choice('weights', ['float16', 'int8', 'int4']);
    const idle = type ? undefined : Object.keys(FEED_OPTIONS).find((option) => args.has(option));
    if (idle)
      throw new UsageError(`--${idle} only serves to measure the error of --weights; to fix a dimension, use --fix`);
    const model = await openModel(source, args, {
      dims: Object.fromEntries(args.sizes('fix')),
      keep: args.all('keep'),
    });

    let weights: NarrowedWeight[] | undefined;
    showProgress(type ? `narrowing the weights to ${type}` : `writing ${to}`);
    const onNarrowed = (narrowed: NarrowedWeight[]): void => {
      weights = narrowed;
      showProgress(`writing ${to}`);
    };
    await model.save({ format, to, weights: type, onNarrowed });
    const bytes = statSync(to).size;
    const measured =
      weights?.length && format !== 'dot' && !args.has('no-check') ? await check(model, to, args) : undefined;
    const text = paragraphs(
      printable(`wrote ${to} (${formatBytes(bytes)})`),
      weights ? describeCost(weights, measured) : '',
    );
    return { data: { path: to, format, bytes, weights, ...measured }, text };
  },
};
