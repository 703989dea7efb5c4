import { join } from 'node:path';
import { loadNative, loadWeft } from '../support/oracle.js';
import { ensureModel } from './catalog.js';

/** A model's first test may have to download or export it. */
export const SETUP_TIMEOUT = 3_600_000;

export async function using(loading, body) {
  const model = await loading;
  try {
    return await body(model);
  } finally {
    await model.dispose();
  }
}

/** Calls `body(model, dir)` with a model of the catalog on each runtime. Returns weftnn's result, then the oracle's. */
export async function onBoth(name, body, { file = 'model.onnx', native } = {}) {
  const dir = await ensureModel(name);
  const expected = await using(loadNative(join(dir, file), native), (model) => body(model, dir));
  const actual = await using(loadWeft(join(dir, file)), (model) => body(model, dir));
  return [actual, expected];
}

/** Runs a list of feeds through one loaded model, which shows that nothing is left over from one shape to the next. */
export async function runEach(model, list) {
  const results = [];
  for (const feeds of list) results.push(await model.run(feeds));
  return results;
}
