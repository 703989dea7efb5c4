import { statSync } from 'node:fs';
import type { NarrowedWeight, SaveOptions } from '../../base/types.js';
import type { Model } from '../../model/model.js';
import { formatBytes, printable } from '../../model/profile/text.js';
import { formatOfPath } from '../../model/save.js';
import { type Arguments, type Command, UsageError } from '../command.js';
import { FEED_OPTIONS } from '../feeds.js';
import { defaultEngine, LOAD_OPTIONS, openModel, RUN_OPTIONS } from '../loading.js';
import { paragraphs, showProgress } from '../terminal.js';
import {
  checkOutputs,
  describeOutputCheck,
  errorTable,
  hasGivenInputs,
  type Original,
  runOriginal,
} from './output-check.js';
import { holdsFeeds, readSamples, type Sample, textSample } from './samples.js';
import { checkOnText, type DecoderTexts, describeTextCheck, isDecoder, readTexts } from './text-check.js';

const WEIGHT_TYPES = ['float16', 'int8', 'int4'] as const;
const NARROWING_OPTIONS = ['calibrate', 'text', ...Object.keys(FEED_OPTIONS)];

/** What is taken from the model before it is narrowed, since the new file may replace it. */
interface Groundwork {
  calibration?: Sample[];
  onText?: DecoderTexts['check'];
  onInputs?: Original;
}

function narrowingIn(args: Arguments): Pick<SaveOptions, 'weights' | 'weightTypes'> | undefined {
  const weights = args.choice('weights', WEIGHT_TYPES);
  const rules = args.pairs('weight-type');
  const odd = rules.find(([, type]) => !['keep', ...WEIGHT_TYPES].includes(type));
  if (odd) throw new UsageError(`--weight-type has "${odd[1]}": expected keep, ${WEIGHT_TYPES.join(', ')}`);
  if (weights || rules.length > 0)
    return { weights, weightTypes: Object.fromEntries(rules) as SaveOptions['weightTypes'] };
  const idle = NARROWING_OPTIONS.find((option) => args.has(option));
  if (idle === 'calibrate') throw new UsageError('--calibrate needs --weights');
  if (idle)
    throw new UsageError(`--${idle} only serves to measure the error of --weights; to fix a dimension, use --fix`);
  return undefined;
}

async function layGroundwork(model: Model, args: Arguments, checks: boolean): Promise<Groundwork> {
  const texts = args.all('calibrate').filter((path) => !holdsFeeds(path));
  const feedFiles = args.all('calibrate').filter(holdsFeeds);
  if (!isDecoder(model) && (texts.length > 0 || args.has('text'))) {
    const option = texts.length > 0 ? '--calibrate with .npy, .json or .jsonl' : '--input or --inputs';
    throw new UsageError(`only a decoder reads text: give this model's inputs, by ${option}`);
  }
  const given = feedFiles.length > 0 ? readSamples(await defaultEngine(), feedFiles, model.inputs) : { samples: [] };
  const checksText = checks && (args.has('text') || !hasGivenInputs(args));
  const needsTokenizer = isDecoder(model) && (checksText || texts.length > 0);
  const read = needsTokenizer ? await readTexts(model, texts, args, checksText) : undefined;
  const samples = [...given.samples, ...(read?.calibration.map(textSample) ?? [])];
  return {
    calibration: samples.length > 0 ? samples : undefined,
    onText: read?.check,
    onInputs: checks && !read?.check ? await runOriginal(model, args, given) : undefined,
  };
}

function describeWeights(weights: NarrowedWeight[], wasCalibrated: boolean): string {
  if (weights.length === 0)
    return 'no weight could be narrowed: no product, convolution or lookup has large float32 or float16 weights that the type would shrink';
  const widths = [...new Set(weights.map(({ bits }) => bits))].sort((a, b) => a - b);
  const counts = widths.map((width) => `${weights.filter(({ bits }) => bits === width).length} in ${width} bits`);
  const calibrated = wasCalibrated ? `; ${weights.filter((weight) => weight.isCalibrated).length} calibrated` : '';
  return paragraphs(`weights: ${counts.join(', ')}${calibrated}`, errorTable('weight', weights));
}

export const convert: Command = {
  summary: 'Write a model as .weft, .onnx, .json or .dot',
  operands: ['MODEL', 'OUT'],
  options: {
    format: { value: 'FORMAT', help: 'weft, onnx, json or dot (default: by the extension of OUT)' },
    fix: { value: 'NAME=SIZE', help: 'fix a symbolic dimension in the file, so that more can be folded' },
    keep: { value: 'NAME', help: 'an inner value that must survive optimisation' },
    adapter: { value: 'FOLDER', help: 'merge this LoRA adapter into the model' },
    weights: { value: 'TYPE', help: 'store large weights as float16, int8 or int4, and report the error' },
    'weight-type': { value: 'PATTERN=TYPE', help: 'another type, or keep, for weights named like *down_proj*' },
    calibrate: {
      value: 'FILE',
      help: 'round to suit this data: text for a decoder, or inputs as .npy, .json or .jsonl',
    },
    'no-check': { help: 'do not run the model to measure that error on its outputs' },
    text: { value: 'FILE', help: "the text on which to measure a decoder's perplexity" },
    ...FEED_OPTIONS,
    ...RUN_OPTIONS,
    ...LOAD_OPTIONS,
  },

  async run(args) {
    const [source, to] = args.operands;
    const format = args.choice('format', ['weft', 'onnx', 'json', 'dot']) ?? formatOfPath(to);
    if (!format) throw new UsageError(`${to} does not end in .weft, .onnx, .json or .dot: give --format`);
    const narrowing = narrowingIn(args);
    const model = await openModel(source, args, {
      dims: Object.fromEntries(args.sizes('fix')),
      keep: args.all('keep'),
      adapter: args.text('adapter'),
      mergesAdapter: true,
    });
    const checks = format !== 'dot' && !args.has('no-check');
    const { calibration, onText, onInputs } = narrowing ? await layGroundwork(model, args, checks) : ({} as Groundwork);

    let weights: NarrowedWeight[] | undefined;
    showProgress(`writing ${to}`);
    await model.save({
      format,
      to,
      ...narrowing,
      calibration,
      onProgress: ({ done, total }) =>
        showProgress(`${calibration ? 'calibrating' : 'narrowing'} weight ${done + 1} of ${total}`),
      onNarrowed(narrowed) {
        weights = narrowed;
        showProgress(`writing ${to}`);
      },
    });
    await model.dispose();
    const bytes = statSync(to).size;
    const textCheck = weights?.length && onText ? await checkOnText(to, onText, args) : undefined;
    const outputCheck = weights?.length && onInputs ? await checkOutputs(to, onInputs, args) : undefined;
    const text = paragraphs(
      printable(`wrote ${to} (${formatBytes(bytes)})`),
      weights ? describeWeights(weights, calibration !== undefined) : '',
      textCheck ? describeTextCheck(textCheck) : '',
      outputCheck ? describeOutputCheck(outputCheck) : '',
    );
    return { data: { path: to, format, bytes, weights, ...textCheck, ...outputCheck }, text };
  },
};
