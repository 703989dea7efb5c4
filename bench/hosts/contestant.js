// One runtime with one model, in a process, page or worker of its own. This file runs in every host.

const isNode = typeof process !== 'undefined';

export const mapValues = (object, convert) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, convert(value)]));

async function openOnnxRuntime(ort, source, feeds, options) {
  const session = await ort.InferenceSession.create(source, { logSeverityLevel: 3, ...options });
  const tensors = mapValues(feeds, ({ dtype, data, shape }) => new ort.Tensor(dtype, data, shape));
  return {
    run: () => session.run(tensors),
    plain: (results) => mapValues(results, ({ type, dims, data }) => ({ dtype: type, shape: [...dims], data })),
  };
}

/** The two operators of the overhead rows, through weftnn/ops. `wrap(library, fn)` gives the function to call. */
const twoOperators =
  (wrap) =>
  async ({ build, feeds, threads, binary }) => {
    const library = await import(build.ops);
    const { init, ops, scope } = library;
    await init({ threads, binary });
    const addRelu = wrap(library, (x, b) => ops.relu(ops.add(x, b)));
    return { run: () => scope(() => addRelu(feeds.x, feeds.b).read()), plain: (y) => ({ y }) };
  };

/** Each opens a model with the runtime's default optimisations. `run` is what is timed; `plain` converts its result. */
const RUNTIMES = {
  async weftnn({ build, path, feeds, threads, binary }) {
    const { configure, load, memory } = await import(build.main);
    // The file that weftnn asks for tells which binary it chose.
    let chosen;
    function wasmUrl(file) {
      chosen = file.replace('.wasm', '');
      return `${build.engine}/${file}`;
    }
    configure({ wasmUrl });
    const model = await load(path, { threads, binary, worker: false });
    const { heapBytes } = await memory();
    return { run: () => model.run(feeds), plain: (results) => results, heapBytes, binary: chosen };
  },

  eager: twoOperators((_library, fn) => fn),
  traced: twoOperators(({ trace }, fn) => trace(fn)),

  async web({ path, feeds, threads, externalData }) {
    const ort = await import(isNode ? 'onnxruntime-web' : '/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs');
    ort.env.wasm.numThreads = threads;
    return openOnnxRuntime(ort, path, feeds, { executionProviders: ['wasm'], externalData });
  },

  async litert({ path, feeds, threads, outputName }) {
    const { loadAndCompile, loadLiteRt, Tensor } = await import('/node_modules/@litertjs/core/dist/index.js');
    await loadLiteRt('/node_modules/@litertjs/core/wasm/', { threads: threads > 1 });
    const model = await loadAndCompile(path, { accelerator: 'wasm', cpuOptions: { numThreads: threads } });
    const [feed] = Object.values(feeds);
    // Its tensors live in its own heap, so the copies in and out that the others make inside `run` are made here.
    async function run() {
      const input = new Tensor(feed.data, feed.shape);
      const [output] = await model.run(input);
      const result = { dtype: 'float32', shape: [...output.type.layout.dimensions], data: output.toTypedArray() };
      input.delete();
      output.delete();
      return result;
    }
    return { run, plain: (result) => ({ [outputName]: result }) };
  },

  async native({ path, feeds, threads }) {
    return openOnnxRuntime(await import('onnxruntime-node'), path, feeds, { intraOpNumThreads: threads });
  },
};

let current;
let lastResult;

/** Loads the model and runs it once. `module` is the URL of one with RUNTIMES of its own. */
export async function open({ runtime, module, ...settings }) {
  const runtimes = module ? (await import(module)).RUNTIMES : RUNTIMES;
  const start = performance.now();
  current = await runtimes[runtime](settings);
  const loaded = performance.now();
  lastResult = await current.run();
  const { heapBytes, binary } = current;
  return { loadMs: loaded - start, firstRunMs: performance.now() - loaded, heapBytes, binary };
}

/** For a runtime that times itself. */
export const run = (argument) => current.run(argument);

export const outputs = () => current.plain(lastResult);

/** Runs for at least `ms`, and returns the time of one run. Short runs are batched, to outlast the clock's grain. */
export async function time(ms) {
  const { run: once } = current;
  const start = performance.now();
  let runs = 0;
  let elapsed = 0;
  while (elapsed < ms) {
    const batch = elapsed < ms / 16 ? runs + 1 : Math.ceil(runs / 4);
    for (let i = 0; i < batch; i++) lastResult = await once();
    runs += batch;
    elapsed = performance.now() - start;
  }
  return elapsed / runs;
}
