// What becomes of a portable model that the engine holds by number. Both use it up.
import { Graph } from '../graph/graph.js';
import { saveModel } from '../save.js';
import type { SaveOptions } from '../types.js';
import { ask, context } from './context.js';

/** @internal */
export function modelAsGraph(model: number): Graph {
  const { host, engine } = context();
  try {
    return new Graph(host, engine, ask(['edit', model]));
  } finally {
    engine.release(model);
  }
}

/** @internal */
export function modelAsFile(model: number, options: SaveOptions): Promise<Uint8Array | undefined> {
  const { host, engine } = context();
  return saveModel(host, engine, model, options);
}
