// What the entry points of weftnn/ops for Node and for the web export alike.
export { WeftError } from '../../base/error.js';
export { tensor } from '../../base/tensor.js';
export { apply, stopGradient } from '../../ops/apply.js';
export type { InitOptions } from '../../ops/context.js';
export { type Condition, cond, type WhileOptions, whileLoop } from '../../ops/control.js';
export { dispose, Handle, hold, keep, scope } from '../../ops/handle.js';
export {
  type FunctionFeeds,
  fromGraph,
  type GraphFunction,
  type ImportedModel,
  type ImportOptions,
  type Weights,
} from '../../ops/import.js';
export { type Inferred, type InferredOutput, infer } from '../../ops/infer.js';
export { ops } from '../../ops/operators.js';
export type { ArgumentSpec, TensorSpec } from '../../ops/signature.js';
export type { Handles, Leaf, Leaves } from '../../ops/structure.js';
export { type ExportOptions, type TracedFunction, type TraceOptions, trace } from '../../ops/trace.js';
export type * from '../../ops/types.js';
