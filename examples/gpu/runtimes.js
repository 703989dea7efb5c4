// weftnn and onnxruntime-web behind one interface. Both keep a decoder's KV cache on the GPU.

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

/** @param {typeof import('onnxruntime-web')} ort @returns {Runtime} */
export const onOnnxRuntime =
  ({ InferenceSession, Tensor }) =>
  async ({ bytes, carry = {}, emptyCache }) => {
    const preferredOutputLocation = Object.fromEntries(Object.keys(carry).map((name) => [name, 'gpu-buffer']));
    const session = await InferenceSession.create(bytes, {
      executionProviders: ['webgpu'],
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
