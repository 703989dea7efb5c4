import { clearFiles, listFiles } from './cache/manage.js';
import { emptyGraph, type Graph } from './graph/graph.js';
import type { GraphOptions } from './graph/types.js';
import { webHost } from './hosts/web.js';
import { webWorkers } from './hosts/web-workers.js';
import type { Model } from './model.js';
import { loadModel } from './place.js';
import type { CachedFile, CacheOptions, ClearCacheOptions, LoadOptions, ModelSource } from './types.js';

export * from './common.js';

/** Loads a model, telling its format by its content. */
export function load(source: ModelSource | Graph, options?: LoadOptions): Promise<Model> {
  return loadModel(webHost, webWorkers, source, options);
}

/** An empty graph, to build and then `load`. */
export function createGraph(options?: GraphOptions): Promise<Graph> {
  return emptyGraph(webHost, options);
}

/** The files that loads with the option `cache` have stored. */
export function listCache(options?: CacheOptions): Promise<CachedFile[]> {
  return listFiles(webHost, options);
}

/** Removes all cached files, or one model's. */
export function clearCache(options?: ClearCacheOptions): Promise<void> {
  return clearFiles(webHost, options);
}
