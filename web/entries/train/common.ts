// What the entry points of weftnn/train for Node and for the web export alike.
export { stopGradient } from '../../ops/apply.js';
export {
  type GradientFunction,
  type Gradients,
  type GradOptions,
  grad,
  type RecomputeOptions,
  valueAndGrad,
} from '../../train/grad.js';
export { type AdapterSaveOptions, type Lora, type LoraOptions, lora } from '../../train/lora.js';
export {
  binaryCrossEntropy,
  type CrossEntropyOptions,
  crossEntropy,
  huber,
  type LossOptions,
  meanAbsoluteError,
  meanSquaredError,
} from '../../train/losses.js';
export { checkpoint, customVjp, noRecompute } from '../../train/marks.js';
export {
  type AdamWOptions,
  adamW,
  cosineDecay,
  linearDecay,
  type Optimizer,
  type OptimizerOptions,
  type Schedule,
  type SgdOptions,
  sgd,
  stepDecay,
  warmUp,
} from '../../train/optimizers.js';
export { type Trainer, type TrainerOptions, trainer } from '../../train/trainer.js';
export { type Pullback, vjp } from '../../train/vjp.js';
