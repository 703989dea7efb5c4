// The root of gpu.js. That is fetched on its own, so this folder imports only types from the others.
export { Context } from './context.js';
export type { OwnedBuffer } from './owned-buffer.js';
