import type { ModelSource } from '../../base/types.js';
import { webHost } from '../../engine/web-host.js';
import type { Graph } from '../../model/graph/graph.js';
import { type InitOptions, start } from '../../ops/context.js';
import { type ImportedModel, type ImportOptions, importFrom } from '../../ops/import.js';

export * from './common.js';

/** Starts the engine on this thread. A later call changes only the options that it is given. */
export function init(options?: InitOptions): Promise<void> {
  return start(webHost, options);
}

/** Reads a model as a function of its weights and its inputs. */
export function importModel(source: ModelSource | Graph, options?: ImportOptions): Promise<ImportedModel> {
  return importFrom(webHost, source, options);
}
