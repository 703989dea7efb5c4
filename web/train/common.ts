// What the entry points of weftnn/train for Node and for the web export alike.
export { stopGradient } from '../ops/apply.js';
export {
  type GradientFunction,
  type Gradients,
  type GradOptions,
  grad,
  type RecomputeOptions,
  valueAndGrad,
} from './grad.js';
export { checkpoint, customVjp, noRecompute } from './marks.js';
export { type Pullback, vjp } from './vjp.js';
