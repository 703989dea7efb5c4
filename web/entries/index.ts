import type { CachedFile, CacheOptions, ClearCacheOptions, LoadOptions, ModelSource } from '../base/types.js';
import { webHost } from '../engine/web-host.js';
import { clearFiles, listFiles } from '../io/cache/manage.js';
import { emptyGraph, type Graph } from '../model/graph/graph.js';
import type { GraphOptions } from '../model/graph/types.js';
import type { Model } from '../model/model.js';
import { loadModel } from '../worker/place.js';
import { webWorkers } from '../worker/web-workers.js';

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
