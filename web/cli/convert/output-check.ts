// What narrowing does to the outputs of any model.
import { WeftError } from '../../base/error.js';
import type { Value } from '../../base/tensor.js';
import type { Results } from '../../base/types.js';
import type { Engine } from '../../engine/engine.js';
import type { Model } from '../../model/model.js';
import { formatTable, printable } from '../../model/profile/text.js';
import { type Arguments, UsageError } from '../command.js';
import { elementsOf, isTensor } from '../elements.js';
import { describeMadeUp, FEED_OPTIONS, type Inputs, withInputs } from '../feeds.js';
import { defaultEngine, openModel } from '../loading.js';
import { formatNumber, paragraphs } from '../terminal.js';
import type { Sample } from './samples.js';

const MOST_SHOWN = 5;

interface Deviation {
  name: string;
  maxError: number;
  relativeError: number;
}

/** An output whose elements cannot be compared, and why. */
interface Change {
  name: string;
  change: string;
}

export type Original = (Inputs & { exact: Results<Value>; sample?: string }) | { unmeasured: string };

export type OutputCheck =
  { outputs: Deviation[]; changed: Change[]; madeUp: Inputs['madeUp']; sample?: string } | { unmeasured: string };

export const hasGivenInputs = (args: Arguments): boolean => Object.keys(FEED_OPTIONS).some((name) => args.has(name));

function compare(engine: Engine, name: string, exact: Value, rough: Value): (Deviation | Change)[] {
  if (!isTensor(exact) || !isTensor(rough) || exact.dtype === 'string') return [];
  if (String(exact.shape) !== String(rough.shape)) {
    return [{ name, change: `its shape went from [${exact.shape.join(', ')}] to [${rough.shape.join(', ')}]` }];
  }
  const [a, b] = [elementsOf(engine, exact), elementsOf(engine, rough)];
  let [maxError, errors, norm] = [0, 0, 0];
  for (let i = 0; i < a.length; i++) {
    const error = Object.is(a[i], b[i]) ? 0 : Math.abs(Number(a[i]) - Number(b[i]));
    if (!Number.isFinite(error)) return [{ name, change: `its element ${i} went from ${a[i]} to ${b[i]}` }];
    maxError = Math.max(maxError, error);
    errors += error ** 2;
    if (Number.isFinite(Number(a[i]))) norm += Number(a[i]) ** 2;
  }
  if (errors > 0 && norm === 0) return [{ name, change: `it was all zero, and now reaches ${formatNumber(maxError)}` }];
  return [{ name, maxError, relativeError: errors === 0 ? 0 : Math.sqrt(errors / norm) }];
}

/** Runs the model on the inputs that the options give, or else on a sample, or else on made-up ones. */
export async function runOriginal(
  model: Model,
  args: Arguments,
  { samples = [], heldOut }: { samples?: Sample[]; heldOut?: Sample },
): Promise<Original> {
  const run = async (inputs: Inputs): Promise<Inputs & { exact: Results<Value> }> => ({
    ...inputs,
    exact: await model.run<Value>(inputs.feeds),
  });
  const feeds = heldOut ?? samples.at(-1);
  const sample = heldOut ? 'a sample that was held out from calibration' : 'a calibration sample, which flatters';
  try {
    if (feeds && !hasGivenInputs(args)) return { ...(await run({ feeds, madeUp: {} })), sample };
    return await withInputs(await defaultEngine(), model, args, run);
  } catch (error) {
    // Inputs that nobody asked for may not suit the model, which does not make the file any worse.
    if (hasGivenInputs(args) || !(error instanceof WeftError || error instanceof UsageError)) throw error;
    return { unmeasured: error.message };
  }
}

export async function checkOutputs(path: string, original: Original, args: Arguments): Promise<OutputCheck> {
  if ('unmeasured' in original) return original;
  const { feeds, madeUp, exact, sample } = original;
  const engine = await defaultEngine();
  const rough = await (await openModel(path, args)).run<Value>(feeds);
  const all = Object.keys(exact).flatMap((name) => compare(engine, name, exact[name], rough[name]));
  return {
    outputs: all.filter((each) => 'maxError' in each),
    changed: all.filter((each) => 'change' in each),
    madeUp,
    sample,
  };
}

export function errorTable(title: string, all: Deviation[]): string {
  if (all.length === 0) return '';
  const worst = all.toSorted((a, b) => b.relativeError - a.relativeError).slice(0, MOST_SHOWN);
  const rows = worst.map(({ name, maxError, relativeError }) => [
    `${(100 * relativeError).toFixed(3)}%`,
    formatNumber(maxError),
    name,
  ]);
  const heading = all.length > MOST_SHOWN ? `${title} (the worst ${MOST_SHOWN} of ${all.length})` : title;
  return formatTable([['relative error', 'max error', heading], ...rows], 'rrl');
}

export function describeOutputCheck(check: OutputCheck): string {
  if ('unmeasured' in check) return printable(`the error of the outputs was not measured: ${check.unmeasured}`);
  const madeUp = printable(describeMadeUp(check.madeUp));
  return paragraphs(
    check.sample ? `on ${check.sample}:` : madeUp,
    errorTable('output', check.outputs),
    check.changed.map(({ name, change }) => printable(`"${name}" cannot be compared: ${change}`)).join('\n'),
    madeUp && 'Made-up inputs prove nothing about accuracy on real ones: give those with --input or --inputs.',
  );
}
