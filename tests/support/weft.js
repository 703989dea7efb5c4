// The built package, as tests use it. WEFTNN_BINARY names the engine binary to test instead of the one it would choose,
// and WEFTNN_DEVICE the device.
import { load } from 'weftnn';

if (process.env.WEFTNN_DEVICE) await import('./webgpu.js');

export function loadWeft(source, loadOptions = {}) {
  const { WEFTNN_BINARY: binary, WEFTNN_DEVICE: device } = process.env;
  return load(source, { binary, device, ...loadOptions });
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
