// What the entry points for Node and for the web export alike.
export type { DType, TensorDataTypes } from '../base/dtypes.js';
export { WeftError, type WeftErrorCode } from '../base/error.js';
export {
  type Feed,
  type GpuTensor,
  type GpuTensorLike,
  type NestedArray,
  type Tensor,
  type TensorLike,
  tensor,
  type Value,
} from '../base/tensor.js';
export type * from '../base/types.js';
export { type Configuration, configure } from '../engine/host.js';
export type { Attribute, Graph, NodeOptions } from '../model/graph/graph.js';
export type * from '../model/graph/types.js';
export type { Model } from '../model/model.js';
export type { Profile } from '../model/profile/profile.js';
export type * from '../model/profile/types.js';
export type { Stream } from '../model/stream.js';
export { memory } from '../worker/place.js';
