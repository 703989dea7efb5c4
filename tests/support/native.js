// Native onnxruntime, the oracle.
import { runInThisContext } from 'node:vm';
import { storageOf } from './dtypes.js';

// Under Jest this file lives in a sandbox, but the addon's arrays belong to the main realm and would fail
// onnxruntime's own `instanceof` checks. So the package is loaded in the main realm too.
const host = runInThisContext('globalThis');
const ort = host.process.getBuiltinModule('node:module').createRequire(import.meta.url)('onnxruntime-node');

/**
 * On x86 without VNNI, onnxruntime's uint8 by int8 products saturate, and so are no oracle. These session options
 * make them exact, but only where the int8 operand is a constant. Otherwise keep it in [-64, 63].
 */
export const EXACT_INT8 = { graphOptimizationLevel: 'extended', extra: { session: { x64quantprecision: '1' } } };

function toNative({ dtype, shape, data }) {
  return { type: dtype, dims: shape, data, location: 'cpu' };
}

function fromNative({ type, dims, data }) {
  return { dtype: type, shape: [...dims], data: type === 'string' ? [...data] : storageOf(type, data) };
}

const mapValues = (object, convert) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, convert(value)]));

/** Opens a model, given as bytes or a path, with `run` and `dispose` as weftnn's. Only tensors can go in and out. */
export async function loadNative(source, sessionOptions = {}) {
  const model =
    typeof source === 'string' ? source : new host.Uint8Array(source.buffer, source.byteOffset, source.length);
  const session = await ort.InferenceSession.create(model, {
    graphOptimizationLevel: 'disabled',
    intraOpNumThreads: 1,
    logSeverityLevel: 4,
    ...sessionOptions,
  });
  return {
    inputs: session.inputMetadata.map(({ name, type, shape }) => ({ name, dtype: type, shape })),
    async run(feeds, { outputs = session.outputNames } = {}) {
      return mapValues(await session.run(mapValues(feeds, toNative), [...outputs]), fromNative);
    },
    dispose: () => session.release(),
  };
}

export async function runNative(source, feeds, sessionOptions) {
  const model = await loadNative(source, sessionOptions);
  try {
    return await model.run(feeds);
  } finally {
    await model.dispose();
  }
}
