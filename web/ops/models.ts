// What becomes of a portable model that the engine holds by number. Both use it up.

import type { SaveOptions } from '../base/types.js';
import { Graph } from '../model/graph/graph.js';
import { saveModel } from '../model/save.js';
import { callEngine, context } from './context.js';

/** @internal */
export function modelAsGraph(model: number): Graph {
  const { host, engine } = context();
  try {
    return new Graph(
      host,
      engine,
      callEngine((native) => native.editModel(model)),
    );
  } finally {
    engine.release(model);
  }
}

/** @internal */
export function modelAsFile(model: number, options: SaveOptions): Promise<Uint8Array | undefined> {
  const { host, engine } = context();
  return saveModel(host, engine, model, options);
}
