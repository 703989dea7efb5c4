// The built package, as tests use it. WEFTNN_BINARY names the engine binary to test instead of the one it would choose.
import { load } from 'weftnn';

export function loadWeft(source, loadOptions = {}) {
  const binary = process.env.WEFTNN_BINARY;
  return load(source, binary ? { binary, ...loadOptions } : loadOptions);
}

/** Loads a model, runs it once and disposes of it. */
export async function runWeft(source, feeds, loadOptions) {
  if (process.env.WEFTNN_FUZZ_SEEDS) (await import('../fuzz/harvest.js')).saveSeed(source, feeds);
  const model = await loadWeft(source, loadOptions);
  try {
    return await model.run(feeds);
  } finally {
    await model.dispose();
  }
}
