// What the entry points of weftnn/ops for Node and for the web export alike.
export { WeftError } from '../error.js';
export { tensor } from '../tensor.js';
export { apply, stopGradient } from './apply.js';
export type { InitOptions } from './context.js';
export { type Condition, cond, type WhileOptions, whileLoop } from './control.js';
export { dispose, Handle, hold, keep, scope } from './handle.js';
export {
  type FunctionFeeds,
  fromGraph,
  type GraphFunction,
  type ImportedModel,
  type ImportOptions,
  type Weights,
} from './import.js';
export { type Inferred, type InferredOutput, infer } from './infer.js';
export { ops } from './operators.js';
export type { ArgumentSpec, TensorSpec } from './signature.js';
export type { Handles, Leaf, Leaves } from './structure.js';
export { type ExportOptions, type TracedFunction, type TraceOptions, trace } from './trace.js';
export type * from './types.js';
