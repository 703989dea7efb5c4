// Has the engine store weights in fewer bits.
import { invalid } from '../base/error.js';
import { checkChoice, checkFunction, checkList, checkRecord } from '../base/options.js';
import type { NarrowedWeight, SaveOptions } from '../base/types.js';
import { Callback } from '../engine/callback.js';
import type { Engine } from '../engine/engine.js';
import type { Handle, Narrowing } from '../engine/records.js';
import { pushValue } from '../engine/values.js';

const SAVED_TYPES = ['float16', 'int8', 'int4'];
const LOADED_TYPES = ['int8', 'int4'];

type Wishes = Pick<SaveOptions, 'weights' | 'weightTypes'>;

function narrowingOf({ weights, weightTypes = {} }: Wishes, types: string[], isForOnnx: boolean): Narrowing {
  if (weights !== undefined) checkChoice(weights, 'weights', types);
  const rules = Object.entries(checkRecord(weightTypes, 'weightTypes')).map(([pattern, type]) => {
    checkChoice(type, `the type for "${pattern}"`, ['keep', ...types]);
    return { pattern, type: type === 'keep' ? '' : type };
  });
  return { type: weights ?? '', rules, isForOnnx };
}

export const narrowingOnLoad = (options: Wishes): Narrowing => narrowingOf(options, LOADED_TYPES, false);

/** The names of the feeds, which all samples must share. */
function namesIn(samples: NonNullable<SaveOptions['calibration']>): string[] {
  const all = samples.map((sample, i) => Object.keys(checkRecord(sample, `calibration[${i}]`)).sort());
  if (!all[0]?.length) throw invalid('calibration has no inputs: expected a list of feeds');
  const odd = all.findIndex((names) => JSON.stringify(names) !== JSON.stringify(all[0]));
  if (odd >= 0) throw invalid(`calibration[${odd}] feeds ${all[odd].join(', ')}, but the first ${all[0].join(', ')}`);
  return all[0];
}

/** Changes the model as the options ask. Undefined if they ask for nothing. */
export function narrow(
  engine: Engine,
  model: Handle,
  options: SaveOptions,
  isForOnnx: boolean,
): NarrowedWeight[] | undefined {
  const { calibration, onProgress = () => {} } = options;
  const narrowing = narrowingOf(options, SAVED_TYPES, isForOnnx);
  if (narrowing.type === '' && narrowing.rules.length === 0) {
    if (calibration !== undefined) throw invalid('calibration only serves to narrow weights: give the option weights');
    return undefined;
  }
  checkFunction(onProgress, 'onProgress');
  const samples = calibration === undefined ? [] : checkList(calibration, 'calibration');
  const feeds = calibration === undefined ? [] : namesIn(samples);
  const report = new Callback((done: number, total: number) => onProgress({ done, total }));
  try {
    return engine.call((native) => {
      samples.forEach((sample, i) => {
        for (const name of feeds) pushValue(engine, sample[name], `"${name}" of calibration[${i}]`);
      });
      return native.narrowModel(
        model,
        { narrowing, feeds, samples: samples.length, threads: native.threadsRunning() },
        report.call,
      );
    });
  } catch (error) {
    throw report.failure ? report.failure.reason : error;
  }
}
