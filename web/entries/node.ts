import type { CachedFile, CacheOptions, ClearCacheOptions, LoadOptions, ModelSource } from '../base/types.js';
import { nodeHost } from '../engine/node-host.js';
import { clearFiles, listFiles } from '../io/cache/manage.js';
import { emptyGraph, type Graph } from '../model/graph/graph.js';
import type { GraphOptions } from '../model/graph/types.js';
import type { Model } from '../model/model.js';
import { nodeWorkers } from '../worker/node-workers.js';
import { loadModel } from '../worker/place.js';

export * from './common.js';

/** Loads a model, telling its format by its content. */
export function load(source: ModelSource | Graph, options?: LoadOptions): Promise<Model> {
  return loadModel(nodeHost, nodeWorkers, source, options);
}

/** An empty graph, to build and then `load`. */
export function createGraph(options?: GraphOptions): Promise<Graph> {
  return emptyGraph(nodeHost, options);
}

/** The files that loads with the option `cache` have stored. */
export function listCache(options?: CacheOptions): Promise<CachedFile[]> {
  return listFiles(nodeHost, options);
}

/** Removes all cached files, or one model's. */
export function clearCache(options?: ClearCacheOptions): Promise<void> {
  return clearFiles(nodeHost, options);
}
