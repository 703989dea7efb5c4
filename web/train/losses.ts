// The usual losses, made of ordinary operators, so they run eagerly or in a trace and have gradients.
import { describe, invalid } from '../base/error.js';
import { checkChoice, checkKeys } from '../base/options.js';
import { type NestedArray, type TensorLike, tensor } from '../base/tensor.js';
import { stopGradient } from '../ops/apply.js';
import { type Handle, scope } from '../ops/handle.js';
import { isLiteral } from '../ops/literals.js';
import { ops } from '../ops/operators.js';
import { describeType, mayBeSameShape } from '../ops/signature.js';
import { literal, typeOfLeaf } from '../ops/tracing.js';
import { isFloat } from './derive.js';
import { checkPositive, checkShare } from './optimizers.js';

type Input = Handle | TensorLike;

export interface LossOptions {
  /** The default is the mean. */
  reduction?: 'mean' | 'sum' | 'none';
}

export interface CrossEntropyOptions extends LossOptions {
  /** A label whose samples count for nothing, even in the mean. */
  ignoreIndex?: number;
  /** The share of each target that is spread over all classes. */
  labelSmoothing?: number;
  /** One for each class. */
  weights?: Input | readonly number[];
}

const REDUCTIONS = ['mean', 'sum', 'none'];

/** `others` are the loss's own options. */
function reductionOf(options: LossOptions, owner: string, others: readonly string[] = []): string {
  const { reduction = 'mean' } = checkKeys(options, owner, ['reduction', ...others]);
  checkChoice(reduction, 'reduction', REDUCTIONS);
  return reduction;
}

function reduce(losses: Handle, reduction: string): Handle {
  return reduction === 'none'
    ? losses
    : (reduction === 'sum' ? ops.reduceSum : ops.reduceMean)(losses, { keepdims: 0 });
}

/** Broadcasting would turn targets [n] for predictions [n, 1] into n * n losses, and train on without a word. */
function checkTargets(owner: string, predictions: Input, targets: Input, lessAxes = 0): void {
  const given = typeOfLeaf(predictions, `${owner}: its first argument`);
  if (given.dtype && !isFloat(given))
    throw invalid(`${owner}: its first argument is ${describeType(given)}: expected floats`);
  const { shape } = typeOfLeaf(targets, `${owner}: its second argument`);
  const expected = given.shape?.slice(0, given.shape.length - lessAxes);
  if (mayBeSameShape(expected, shape)) return;
  const wanted = describeType({ dtype: targets.dtype, shape: expected });
  throw invalid(`${owner}: the targets for ${describeType(given)} are ${describeType(targets)}: expected ${wanted}`);
}

const isStatic = ({ shape }: Input): boolean => shape?.every((size) => typeof size === 'number');

/** The targets, in the type of the predictions. Sizes that a trace does not know are compared when it runs. */
function alignedTargets(predictions: Input, targets: Input): Handle {
  const cast = ops.castLike(targets, predictions);
  if (isStatic(predictions) && isStatic(targets)) return cast;
  const pair = [stopGradient(predictions), cast].map((each) => ops.unsqueeze(each, 0));
  return ops.gather(ops.concat(pair[0], pair[1], { axis: 0 }), 1);
}

/** The same for labels, which the loss would take in any shape once they are flat. */
function alignedLabels(logits: Input, labels: Input): Handle {
  const cast = ops.cast(labels, { to: 'int64' });
  const isFlat = logits.shape?.length === 2 && labels.shape?.length === 1;
  if (isFlat || (isStatic(logits) && isStatic(labels))) return cast;
  return alignedTargets(ops.expand(0n, ops.shape(logits, { end: -1 })), cast);
}

function checkWeights(logits: Input, weights: Input | readonly number[]): void {
  const given = typeOfLeaf(isLiteral(weights) ? tensor(weights) : (weights as Input), 'weights');
  const classes = typeOfLeaf(logits).shape?.at(-1) ?? null;
  if (mayBeSameShape(given.shape, [classes])) return;
  throw invalid(`weights is ${describeType(given)}: expected one for each of ${classes ?? 'the'} classes`);
}

function elementwise(
  owner: string,
  predictions: Input,
  given: Input | NestedArray,
  options: LossOptions,
  losses: (targets: Handle) => Handle,
): Handle {
  const reduction = reductionOf(options, owner);
  const targets = isLiteral(given) ? literal(tensor(given, undefined, predictions?.dtype)) : given;
  checkTargets(owner, predictions, targets);
  return scope(() => reduce(losses(alignedTargets(predictions, targets)), reduction));
}

export function meanSquaredError(predictions: Input, targets: Input | NestedArray, options: LossOptions = {}): Handle {
  return elementwise('meanSquaredError', predictions, targets, options, (wanted) => {
    const error = ops.sub(predictions, wanted);
    return ops.mul(error, error);
  });
}

export function meanAbsoluteError(predictions: Input, targets: Input | NestedArray, options: LossOptions = {}): Handle {
  return elementwise('meanAbsoluteError', predictions, targets, options, (wanted) =>
    ops.abs(ops.sub(predictions, wanted)),
  );
}

/** Half the squared error up to `delta`, and linear beyond. */
export function huber(
  predictions: Input,
  targets: Input | NestedArray,
  options: LossOptions & { delta?: number } = {},
): Handle {
  const { delta = 1, ...rest } = checkKeys(options, 'huber', ['reduction', 'delta']);
  checkPositive(delta, 'delta');
  return elementwise('huber', predictions, targets, rest, (wanted) => {
    const error = ops.sub(predictions, wanted);
    const bounded = ops.clip(error, -delta, delta);
    return ops.mul(bounded, ops.sub(error, ops.mul(bounded, 0.5)));
  });
}

/** From logits, with no sigmoid applied, and targets from 0 to 1. */
export function binaryCrossEntropy(logits: Input, targets: Input | NestedArray, options: LossOptions = {}): Handle {
  return elementwise('binaryCrossEntropy', logits, targets, options, (wanted) =>
    ops.sub(ops.softplus(logits), ops.mul(logits, wanted)),
  );
}

/**
 * From logits whose last axis is the classes. `targets` are either integer labels, without that axis, or floats of the
 * logits' shape that give each class's probability.
 */
export function crossEntropy(logits: Input, targets: Input | NestedArray, options: CrossEntropyOptions = {}): Handle {
  const reduction = reductionOf(options, 'crossEntropy', ['ignoreIndex', 'labelSmoothing', 'weights']);
  const { ignoreIndex, labelSmoothing = 0, weights } = options;
  checkShare(labelSmoothing, 'labelSmoothing');
  const wanted = isLiteral(targets) ? literal(tensor(targets, undefined, 'int64')) : targets;
  const isSoft = /float/.test(wanted?.dtype);
  checkTargets('crossEntropy', logits, wanted, isSoft ? 0 : 1);
  if (ignoreIndex !== undefined && (isSoft || !Number.isSafeInteger(ignoreIndex))) {
    throw invalid(`ignoreIndex is ${describe(ignoreIndex)}: expected a whole number, and integer labels`);
  }
  if (weights !== undefined) checkWeights(logits, weights);

  return scope(() => {
    const logs = ops.logSoftmax(logits);
    const weighted = (): Handle => (weights === undefined ? logs : ops.mul(logs, weights));
    const smoothed = (losses: Handle, uniform: () => Handle): Handle =>
      labelSmoothing === 0 ? losses : ops.sub(ops.mul(losses, 1 - labelSmoothing), ops.mul(uniform(), labelSmoothing));
    const classMeans = (): Handle => ops.reduceMean(weighted(), -1, { keepdims: 0 });
    if (isSoft) {
      const sums = ops.reduceSum(ops.mul(weighted(), alignedTargets(logits, wanted)), -1, { keepdims: 0 });
      return reduce(smoothed(ops.neg(sums), classMeans), reduction);
    }

    const labels = alignedLabels(logits, wanted);
    const rows = ops.flatten(logs, { axis: -1 });
    const pick = (scores: Handle, how: string): Handle =>
      ops.negativeLogLikelihoodLoss(scores, ops.reshape(labels, -1), weights, {
        ignore_index: ignoreIndex,
        reduction: how,
      });
    if (labelSmoothing === 0 && reduction !== 'none') return pick(rows, reduction);
    const losses = smoothed(ops.reshape(pick(rows, 'none'), ops.shape(labels)), () =>
      ignoreIndex === undefined ? classMeans() : ops.where(ops.equal(labels, ignoreIndex), 0, classMeans()),
    );
    if (reduction !== 'mean') return reduce(losses, reduction);
    // The mean is over the labels' weights, which is what scores of -1 add up to.
    return ops.div(reduce(losses, 'sum'), pick(ops.expand(ops.castLike(tensor(-1), rows), ops.shape(rows)), 'sum'));
  });
}
