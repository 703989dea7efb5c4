import { nodeHost } from './hosts/node.js';
import { loadModel } from './load.js';
import type { Model } from './model.js';
import type { LoadOptions, ModelSource } from './types.js';

export * from './common.js';

/** Loads a model, telling its format by its content. */
export function load(source: ModelSource, options?: LoadOptions): Promise<Model> {
  return loadModel(nodeHost, source, options);
}
