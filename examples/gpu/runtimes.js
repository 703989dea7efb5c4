// weftnn and onnxruntime-web behind one interface. Both keep a decoder's KV cache on the GPU.
import { buildTrivialModel } from './builder.js';

/**
 * @typedef {object} Loaded
 * @property {(feeds: object) => Promise<Float32Array>} run gives the output `y`
 * @property {() => Promise<void>} restart empties a decoder's cache
 * @property {() => Promise<void>} dispose
 * @typedef {(model: { bytes: Uint8Array, carry?: Record<string, string>, emptyCache?: object }) => Promise<Loaded>} Runtime
 */

/** @param {typeof import('weftnn')} weftnn @returns {Runtime} */
export const onWeftnn =
  ({ load }, device = 'webgpu') =>
  async ({ bytes, carry, emptyCache }) => {
    const model = await load(bytes, { device, worker: false });
    const initial = Object.fromEntries(Object.values(carry ?? {}).map((name) => [name, emptyCache]));
    const runner = carry ? await model.stream({ carry, initial }) : model;
    return {
      run: async (feeds) => (await runner.run(feeds)).y.data,
      restart: () => runner.reset(),
      dispose: () => model.dispose(),
    };
  };

/** @param {typeof import('onnxruntime-web')} ort @param {'webgpu' | 'wasm'} provider @returns {Runtime} */
export const onOnnxRuntime =
  ({ InferenceSession, Tensor }, provider = 'webgpu') =>
  async ({ bytes, carry = {}, emptyCache }) => {
    const location = provider === 'webgpu' ? 'gpu-buffer' : 'cpu';
    const preferredOutputLocation = Object.fromEntries(Object.keys(carry).map((name) => [name, location]));
    const session = await InferenceSession.create(bytes, {
      executionProviders: [provider],
      preferredOutputLocation,
      logSeverityLevel: 3,
    });
    const toTensor = ({ dtype, data, shape }) => new Tensor(dtype, data, shape);
    const cache = {};
    const keep = (presentOf) => {
      for (const [output, input] of Object.entries(carry)) {
        cache[input]?.dispose();
        cache[input] = presentOf(output);
      }
    };
    const restart = async () => keep(() => toTensor(emptyCache));
    await restart();
    return {
      async run(feeds) {
        const given = Object.fromEntries(Object.entries(feeds).map(([name, feed]) => [name, toTensor(feed)]));
        const results = await session.run({ ...given, ...cache });
        keep((name) => results[name]);
        return results.y.data;
      },
      restart,
      dispose: () => restart().then(() => session.release()),
    };
  };

const CACHE_ROWS = 256;

/**
 * Makes tensors on the GPU as outputs of a session. onnxruntime-web forgets any other buffer after each run, though a
 * captured graph goes on using it.
 * @param {typeof import('onnxruntime-web')} ort
 * @param {typeof import('weftnn').createGraph} createGraph
 */
async function openAllocator({ InferenceSession, Tensor }, createGraph) {
  const { bytes } = await buildTrivialModel(createGraph);
  const session = await InferenceSession.create(bytes, {
    executionProviders: ['webgpu'],
    preferredOutputLocation: 'gpu-buffer',
  });
  const owners = [];
  return {
    async allocate(dataType, dims) {
      const words = dims.reduce((count, dim) => count * dim, dataType === 'int64' ? 2 : 1);
      const { y } = await session.run({ x: new Tensor(new Float32Array(words)) });
      owners.push(y);
      return Tensor.fromGpuBuffer(y.gpuBuffer, { dataType, dims });
    },
    async close() {
      for (const owner of owners) owner.dispose();
      await session.release();
    },
  };
}

/**
 * For a decoder alone: onnxruntime-web records the commands of one token, and then replays them. So every tensor must
 * keep its shape and its buffer, and the cache is allocated in advance. A prompt is read a token at a time, and only
 * once, since the comparison always gives the same one.
 * @param {typeof import('onnxruntime-web')} ort
 * @param {typeof import('weftnn').createGraph} createGraph
 * @returns {Runtime}
 */
export const onCapturingOnnxRuntime =
  (ort, createGraph) =>
  async ({ bytes, carry, emptyCache }) => {
    const { allocate, close } = await openAllocator(ort, createGraph);
    const inputs = {
      input_ids: await allocate('int64', [1, 1]),
      last_keys: await allocate('int32', [1]),
      total_length: await allocate('int32', []),
    };
    const outputs = { y: null };
    for (const [output, input] of Object.entries(carry)) {
      inputs[input] = await allocate('float32', emptyCache.shape.with(2, CACHE_ROWS));
      outputs[output] = inputs[input];
    }
    const session = await ort.InferenceSession.create(bytes, {
      // A provider that is given by its bare name never hears of the next option.
      executionProviders: [{ name: 'webgpu' }],
      enableGraphCapture: true,
      freeDimensionOverrides: { tokens: 1, past: CACHE_ROWS },
      logSeverityLevel: 3,
    });
    const { queue } = await ort.env.webgpu.device;
    async function readToken(id, position) {
      queue.writeBuffer(inputs.input_ids.gpuBuffer, 0, BigInt64Array.of(id));
      queue.writeBuffer(inputs.last_keys.gpuBuffer, 0, Int32Array.of(position));
      queue.writeBuffer(inputs.total_length.gpuBuffer, 0, Int32Array.of(position + 1));
      return (await session.run(inputs, outputs)).y.getData();
    }
    let hasPrompt = false;
    return {
      async run({ input_ids: { data: ids }, total_length: total }) {
        const first = total.data[0] - ids.length;
        if (first === 0 && hasPrompt) return undefined;
        hasPrompt = true;
        let logits;
        for (const [i, id] of ids.entries()) logits = await readToken(id, first + i);
        return logits;
      },
      restart: async () => {},
      dispose: () => session.release().then(close),
    };
  };
