// Optimisers and their schedules. These only describe: the engine does the arithmetic.
import { describe, invalid } from '../base/error.js';
import { checkFlag, checkFunction, checkInteger, checkKeys } from '../base/options.js';
import type { OptimizerSettings } from '../engine/records.js';

/** The learning rate for a step, given how many came before it. */
export type Schedule = (step: number) => number;

export interface OptimizerOptions {
  learningRate?: number | Schedule;
  weightDecay?: number;
  /** Whether weight decay applies to a parameter. By default it applies to all. */
  decays?: (name: string, shape: readonly number[]) => boolean;
  /** Scales the gradients down together, so that their global norm is at most this. */
  clipNorm?: number;
  /** Then clamps each element of a gradient to this magnitude. */
  clipValue?: number;
}

export interface SgdOptions extends OptimizerOptions {
  momentum?: number;
  nesterov?: boolean;
}

export interface AdamWOptions extends OptimizerOptions {
  beta1?: number;
  beta2?: number;
  epsilon?: number;
}

/** What `sgd` and `adamW` return. It holds no state, so trainers may share one. */
export interface Optimizer {
  readonly name: 'sgd' | 'adamW';
  readonly learningRate: Schedule;
  readonly decays: NonNullable<OptimizerOptions['decays']>;
  /** @internal As the engine reads them. */
  readonly settings: OptimizerSettings;
}

const RANGES = {
  'a finite number of 0 or more': (x: number) => x >= 0 && x < Infinity,
  'a finite number above 0': (x: number) => x > 0 && x < Infinity,
  'a number from 0 to below 1': (x: number) => x >= 0 && x < 1,
};

const inRange = (range: keyof typeof RANGES) => (value: unknown, name: string) => {
  if (typeof value === 'number' && RANGES[range](value)) return value;
  throw invalid(`${name} is ${describe(value)}: expected ${range}`);
};
const checkSize = inRange('a finite number of 0 or more');
/** @internal */
export const checkPositive = inRange('a finite number above 0');
/** @internal */
export const checkShare = inRange('a number from 0 to below 1');

const COMMON_OPTIONS = ['learningRate', 'weightDecay', 'decays', 'clipNorm', 'clipValue'];

function toSchedule(rate: number | Schedule): Schedule {
  if (typeof rate === 'function') return (step) => checkSize(rate(step), `the learning rate of step ${step}`);
  checkSize(rate, 'learningRate');
  return () => rate;
}

function optimizer(
  name: Optimizer['name'],
  options: OptimizerOptions,
  own: Pick<OptimizerSettings, 'beta1' | 'beta2' | 'epsilon' | 'nesterov'>,
): Optimizer {
  const { learningRate = 1e-3, weightDecay = name === 'adamW' ? 0.01 : 0, decays = () => true } = options;
  const { clipNorm, clipValue } = options;
  checkFunction(decays, 'decays');
  const settings = {
    adam: name === 'adamW',
    weightDecay: checkSize(weightDecay, 'weightDecay'),
    clipNorm: clipNorm === undefined ? 0 : checkPositive(clipNorm, 'clipNorm'),
    clipValue: clipValue === undefined ? 0 : checkPositive(clipValue, 'clipValue'),
    ...own,
  };
  return { name, learningRate: toSchedule(learningRate), decays, settings };
}

/** Stochastic gradient descent, as `torch.optim.SGD`. Weight decay is added to the gradient. */
export function sgd(options: SgdOptions = {}): Optimizer {
  const { momentum = 0, nesterov = false } = checkKeys(options, 'sgd', [...COMMON_OPTIONS, 'momentum', 'nesterov']);
  if (checkFlag(nesterov, 'nesterov') && momentum === 0) throw invalid('nesterov needs a momentum above 0');
  return optimizer('sgd', options, { beta1: checkShare(momentum, 'momentum'), beta2: 0, epsilon: 0, nesterov });
}

/** Adam with decoupled weight decay, as `torch.optim.AdamW`. */
export function adamW(options: AdamWOptions = {}): Optimizer {
  checkKeys(options, 'adamW', [...COMMON_OPTIONS, 'beta1', 'beta2', 'epsilon']);
  const { beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8 } = options;
  return optimizer('adamW', options, {
    beta1: checkShare(beta1, 'beta1'),
    beta2: checkShare(beta2, 'beta2'),
    epsilon: checkPositive(epsilon, 'epsilon'),
    nesterov: false,
  });
}

/** `remaining` maps progress, from 0 to 1, to the share of the fall that is still to come. */
function decay(from: number, steps: number, to: number, remaining: (progress: number) => number): Schedule {
  checkSize(from, 'from');
  checkInteger(steps, 'steps', 1);
  checkSize(to, 'to');
  return (step) => to + (from - to) * remaining(Math.min(step / steps, 1));
}

/** Falls in a straight line over `steps`, and then stays at `to`. */
export function linearDecay(from: number, steps: number, to = 0): Schedule {
  return decay(from, steps, to, (progress) => 1 - progress);
}

/** Falls along half a cosine over `steps`, and then stays at `to`. */
export function cosineDecay(from: number, steps: number, to = 0): Schedule {
  return decay(from, steps, to, (progress) => (1 + Math.cos(Math.PI * progress)) / 2);
}

/** Is multiplied by `factor` after every `steps`. */
export function stepDecay(from: number, steps: number, factor: number): Schedule {
  checkSize(from, 'from');
  checkInteger(steps, 'steps', 1);
  checkSize(factor, 'factor');
  return (step) => from * factor ** Math.floor(step / steps);
}

/** Rises in a straight line over `steps` to where `then` starts, and then follows that from its start. */
export function warmUp(steps: number, then: number | Schedule): Schedule {
  checkInteger(steps, 'steps', 0);
  const rate = toSchedule(then);
  return (step) => (step < steps ? (rate(0) * (step + 1)) / steps : rate(step - steps));
}
