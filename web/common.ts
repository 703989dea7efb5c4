// What the entry points for Node and for the web export alike.
export type { DType, TensorDataTypes } from './dtypes.js';
export { WeftError, type WeftErrorCode } from './error.js';
export type { Graph } from './graph/graph.js';
export type * from './graph/types.js';
export { type Configuration, configure } from './hosts/host.js';
export type { Model } from './model.js';
export { memory } from './place.js';
export type { Profile } from './profile/profile.js';
export type * from './profile/types.js';
export type { Stream } from './stream.js';
export { type Feed, type NestedArray, type Tensor, type TensorLike, tensor, type Value } from './tensor.js';
export type * from './types.js';
