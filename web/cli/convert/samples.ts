// The data of --calibrate, as feeds.
import { invalid } from '../../base/error.js';
import { type Tensor, tensor, type Value } from '../../base/tensor.js';
import type { ValueInfo } from '../../base/types.js';
import type { Engine } from '../../engine/engine.js';
import { UsageError } from '../command.js';
import { isTensor } from '../elements.js';
import { parseFeeds, readFeeds } from '../files.js';
import { atPlace, readLines } from '../json-lines.js';

export type Sample = Record<string, Value>;

// With this many, one is held out for the check.
const LEAST_TO_HOLD_OUT = 10;

export const holdsFeeds = (path: string): boolean => /\.(npy|jsonl?|ndjson)$/i.test(path);

/** The first axis of an array of many samples is that of the model's batch, or else one more. */
function splitArray(all: Tensor, { shape }: ValueInfo): Tensor[] {
  const hasOwnAxis = shape?.length === all.shape.length - 1;
  if (!hasOwnAxis && !(shape && (shape[0] === 1 || typeof shape[0] !== 'number'))) return [all];
  const [count = 1, ...rest] = all.shape;
  const length = all.data.length / count;
  return Array.from({ length: count }, (_, i) => ({
    dtype: all.dtype,
    shape: hasOwnAxis ? rest : [1, ...rest],
    data: all.data.slice(i * length, (i + 1) * length),
  })) as Tensor[];
}

function samplesIn(engine: Engine, path: string, inputs: readonly ValueInfo[]): Sample[] {
  if (/\.json$/i.test(path)) return [Object.fromEntries(readFeeds(engine, path, inputs))];
  if (!/\.npy$/i.test(path)) {
    const parse = (text: string): Sample => Object.fromEntries(parseFeeds(engine, Buffer.from(text), inputs));
    return readLines(path).map(({ text, place }) => atPlace(place, () => parse(text)));
  }
  const required = inputs.filter(({ optional }) => !optional);
  if (required.length !== 1) {
    throw new UsageError(`${path} can only be one input, and the model has ${required.length}: give JSON Lines`);
  }
  const [[name, value]] = readFeeds(engine, path, inputs, required[0]);
  return (isTensor(value) ? splitArray(value, required[0]) : [value]).map((each) => ({ [name]: each }));
}

export function readSamples(
  engine: Engine,
  paths: readonly string[],
  inputs: readonly ValueInfo[],
): { samples: Sample[]; heldOut?: Sample } {
  const samples = paths.flatMap((path) => samplesIn(engine, path, inputs));
  if (samples.length === 0) throw invalid(`${paths.join(' and ')} has no samples`);
  return samples.length < LEAST_TO_HOLD_OUT ? { samples } : { samples: samples.slice(0, -1), heldOut: samples.at(-1) };
}

export const textSample = (tokens: readonly number[]): Sample => ({
  input_ids: tensor([tokens], undefined, 'int64'),
});
