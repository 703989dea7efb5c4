import type { Graph } from '../graph/graph.js';
import { nodeHost } from '../hosts/node.js';
import type { ModelSource } from '../types.js';
import { type InitOptions, start } from './context.js';
import { type ImportedModel, type ImportOptions, importFrom } from './import.js';

export * from './common.js';

/** Starts the engine on this thread. A later call changes only the options that it is given. */
export function init(options?: InitOptions): Promise<void> {
  return start(nodeHost, options);
}

/** Reads a model as a function of its weights and its inputs. */
export function importModel(source: ModelSource | Graph, options?: ImportOptions): Promise<ImportedModel> {
  return importFrom(nodeHost, source, options);
}
