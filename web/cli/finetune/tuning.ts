// Trains an adapter on examples, for some epochs.
import { tensor } from '../../base/tensor.js';
import type { Handle } from '../../ops/handle.js';
import type { Weights } from '../../ops/import.js';
import { ops } from '../../ops/operators.js';
import type { Lora } from '../../train/lora.js';
import { crossEntropy } from '../../train/losses.js';
import { adamW, linearDecay, warmUp } from '../../train/optimizers.js';
import { type Trainer, trainer } from '../../train/trainer.js';
import { seededRandom } from '../random.js';
import type { Example } from './examples.js';

export interface Plan {
  epochs: number;
  /** Examples in a step. */
  batch: number;
  learningRate: number;
  seed: number;
  memoryBudget?: number;
}

// Shorter examples take little memory, so recomputing them would only cost time.
const LEAST_RECOMPUTED_TOKENS = 256;
const WARM_UP_SHARE = 0.05;

const SIGNATURE = [
  { dtype: 'int64', shape: [1, 'tokens'] },
  { dtype: 'int64', shape: ['answers'] },
  { dtype: 'int64', shape: ['answers'] },
  { dtype: 'float32', shape: [] },
] as const;

export function shuffled<T>(items: readonly T[], seed: number): T[] {
  const random = seededRandom(seed);
  const keyed = items.map((item) => ({ item, key: random() }));
  return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
}

export const answerTokensIn = (examples: readonly Example[]): number =>
  examples.reduce((sum, { answers }) => sum + answers.length, 0);

const mostOf = (sizes: number[]): number => sizes.reduce((most, size) => Math.max(most, size), 0);

/** As SIGNATURE has them. The logits at each place are those of the token after it. */
function argumentsOf({ tokens, answers }: Example, weight: number): unknown[] {
  const integers = (values: number[] | number[][]): unknown => tensor(values, undefined, 'int64');
  return [
    integers([tokens.slice(0, -1)]),
    integers(answers.map((place) => place - 1)),
    integers(answers.map((place) => tokens[place])),
    weight,
  ];
}

export class Tuning {
  readonly trainer: Trainer<Weights>;
  readonly stepsInEpoch: number;
  readonly steps: number;
  readonly #examples: readonly Example[];
  readonly #plan: Plan;
  #epoch: { number: number; order: Example[] } | undefined;

  constructor(adapter: Lora, examples: readonly Example[], plan: Plan) {
    this.#examples = examples;
    this.#plan = plan;
    this.stepsInEpoch = Math.ceil(examples.length / plan.batch);
    this.steps = plan.epochs * this.stepsInEpoch;

    const loss = (params: Weights, ids: Handle, places: Handle, labels: Handle, weight: Handle): Handle => {
      const logits = ops.gather(ops.squeeze(adapter.fn(params, { input_ids: ids }).logits, 0), places);
      return ops.mul(crossEntropy(ops.cast(logits, { to: 'float32' }), labels, { reduction: 'sum' }), weight);
    };
    const rising = Math.floor(WARM_UP_SHARE * this.steps);
    const learningRate = warmUp(rising, linearDecay(plan.learningRate, this.steps - rising));
    const dims = {
      tokens: mostOf(examples.map(({ tokens }) => tokens.length - 1)),
      answers: mostOf(examples.map(({ answers }) => answers.length)),
    };
    this.trainer = trainer(loss, adapter.params, adamW({ learningRate, weightDecay: 0, clipNorm: 1 }), {
      signature: SIGNATURE,
      dims,
      seed: plan.seed,
      memoryBudget: plan.memoryBudget,
      recompute: dims.tokens >= LEAST_RECOMPUTED_TOKENS ? 'auto' : undefined,
    }) as unknown as Trainer<Weights>;
  }

  /** Its examples follow from the number of steps taken, so a run that is resumed ends as one that was not. */
  async step(signal: AbortSignal): Promise<{ loss: number; tokens: number }> {
    const { stepCount } = this.trainer;
    const { batch, seed } = this.#plan;
    const number = Math.floor(stepCount / this.stepsInEpoch);
    if (this.#epoch?.number !== number) this.#epoch = { number, order: shuffled(this.#examples, seed + number) };
    const first = (stepCount % this.stepsInEpoch) * batch;
    const chosen = this.#epoch.order.slice(first, first + batch);
    const tokens = answerTokensIn(chosen);
    // A step takes the mean over its examples, and these weights make that the mean over their tokens.
    const batches = chosen.map((example) => argumentsOf(example, chosen.length / tokens));
    return { loss: await this.trainer.stepAsync(batches, { signal }), tokens };
  }

  /** The sum over its answers' tokens. */
  lossOn(example: Example): number {
    return this.trainer.evaluate(...argumentsOf(example, 1));
  }
}
