// The runtimes that generate text, as contestants. This file runs in every host.

/**
 * Each loads a model, and returns a function that continues a text greedily and calls `onToken` at each token.
 * @typedef {(prompt: string, count: number, onToken: () => void, options?: object) => Promise<string>} Continue
 * @type {Record<string, (settings: any) => Promise<Continue>>}
 */
const OPENERS = {
  async weftnn({ library, path, threads, options }) {
    const { loadGenerator } = await import(library);
    const llm = await loadGenerator(path, { threads, worker: false, ...options });
    return async (prompt, maxTokens, onToken, sampling) => {
      let whole = '';
      for await (const { text } of llm.generate(prompt, { maxTokens, temperature: 0, ignoreEos: true, ...sampling })) {
        onToken();
        whole += text;
      }
      return whole;
    };
  },

  async llama({ library, path, threads }) {
    const { getLlama } = await import(library);
    const llama = await getLlama({ gpu: false, build: 'never', maxThreads: threads, logLevel: 'error' });
    const model = await llama.loadModel({ modelPath: path });
    const sequence = (await model.createContext({ contextSize: 2304, threads })).getSequence();
    return async (prompt, count, onToken) => {
      const ids = model.tokenize(prompt);
      await sequence.adaptStateToTokens(ids.slice(0, -1), false);
      const tokens = [];
      for await (const token of sequence.evaluate(ids.slice(sequence.nextTokenIndex), { yieldEogToken: true })) {
        onToken();
        if (tokens.push(token) === count) break;
      }
      return model.detokenize(tokens);
    };
  },

  async wllama({ library, wasm, path, threads }) {
    const { Wllama } = await import(library);
    const wllama = new Wllama({ default: new URL(wasm, location.href).href }, { suppressNativeLog: true });
    // It would fetch another build from a CDN.
    wllama.setCompat(null);
    await wllama.loadModel([await (await fetch(path)).blob()], { n_threads: threads, n_ctx: 512, n_gpu_layers: 0 });
    return async (prompt, count, onToken) => {
      let whole = '';
      // It would remember the prompts of earlier rounds, and not only the last one.
      const settings = { prompt, max_tokens: count, temperature: 0, stream: true, cache_prompt: false };
      const chunks = await wllama.createCompletion(settings);
      for await (const { choices } of chunks) {
        if (choices[0].text) onToken();
        whole += choices[0].text;
      }
      return whole;
    };
  },

  async transformers({ library, wasm, path, threads }) {
    const { AutoModelForCausalLM, AutoTokenizer, env } = await import(library);
    Object.assign(env, {
      allowRemoteModels: false,
      allowLocalModels: true,
      useBrowserCache: false,
      localModelPath: '/',
    });
    const wasmPaths = { wasm, mjs: wasm.replace(/wasm$/, 'mjs') };
    Object.assign(env.backends.onnx.wasm, { numThreads: threads, wasmPaths });
    const tokenizer = await AutoTokenizer.from_pretrained(path);
    const externalData = [{ path: 'model.onnx.data', data: 'onnx/model.onnx.data' }];
    const options = { device: 'wasm', dtype: 'fp32', session_options: { externalData } };
    const model = await AutoModelForCausalLM.from_pretrained(path, options);
    return async (prompt, count, onToken) => {
      const tokens = [];
      // The first call has the prompt.
      const put = ([ids]) => ids.length === 1 && tokens.push(ids[0]) && onToken();
      await model.generate({ ...tokenizer(prompt), max_new_tokens: count, streamer: { put, end() {} } });
      return tokenizer.decode(tokens);
    };
  },
};

/** `run` gives the text, and the milliseconds to the first token and for each one after it. */
const timed = (open) => async (settings) => {
  const generate = await open(settings);
  async function run({ prompt, count, options } = { prompt: 'One, two,', count: 4 }) {
    const times = [performance.now()];
    const text = await generate(prompt, count, () => times.push(performance.now()), options);
    return { text, promptMs: times[1] - times[0], tokenMs: (times.at(-1) - times[1]) / (times.length - 2) };
  }
  return { run };
};

export const RUNTIMES = Object.fromEntries(Object.entries(OPENERS).map(([name, open]) => [name, timed(open)]));
