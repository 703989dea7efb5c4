// What a model must do on any host, in the worker or not. This file runs in Node and in browsers, so it imports nothing.
// A check gets the package's exports, those of weftnn/pipeline as `stages`, `open(name, options?)` to load one of
// models.js, and `url(name)` of its file.

const show = (value) =>
  JSON.stringify(value, (_, item) => {
    if (typeof item === 'bigint') return `${item}n`;
    return ArrayBuffer.isView(item) ? Array.from(item) : item;
  });

export function same(actual, expected) {
  if (show(actual) !== show(expected)) throw new Error(`got ${show(actual)}: expected ${show(expected)}`);
}

export function failure(promise) {
  return promise.then(
    () => Promise.reject(new Error('it did not fail')),
    (error) => error,
  );
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const floats = (...values) => ({ dtype: 'float32', shape: [values.length], data: Float32Array.from(values) });
const steps = (count) => ({ dtype: 'int64', shape: [], data: BigInt64Array.of(BigInt(count)) });
const zero = { dtype: 'float32', shape: [], data: new Float32Array(1) };
const ones = (...shape) => ({ dtype: 'float32', shape, data: new Float32Array(shape.reduce((a, b) => a * b)).fill(1) });
const FOR_EVER = 2 ** 50;

export const LONG_CONVOLUTION = () => ({ x: ones(1, 16, 2 ** 19), w: ones(16, 16, 2 ** 14) });
export const SHORT_CONVOLUTION = { x: ones(1, 2, 4), w: ones(1, 2, 3) };

async function expectScales(model) {
  same((await model.run({ x: floats(1, 2, 3) })).y, floats(-2, -6, -12));
}

export const CHECKS = {
  async 'two runs started without awaiting the first, with one buffer'({ open }) {
    const model = await open('scale');
    const x = floats(1, 2, 3);
    const first = model.run({ x });
    x.data.fill(1);
    const second = model.run({ x });
    same([(await first).y, (await second).y, x], [floats(-2, -6, -12), floats(-2, -3, -4), floats(1, 1, 1)]);
  },

  async 'a load that fails, then a good one'({ open, WeftError }) {
    const error = await failure(open(Uint8Array.of(8, 255, 255)));
    same([error instanceof WeftError, error.code], [true, 'invalid-model']);
    same((await failure(open('missing'))).code, 'io');
    same((await failure(open('scale', { threads: 0 }))).code, 'invalid-input');
    await expectScales(await open('scale'));
  },

  async 'errors keep their class, code and node'({ open, tensor, WeftError }) {
    const model = await open('pick');
    const x = floats(5, 6);
    const error = await failure(model.run({ x, index: tensor([7n]) }));
    same([error instanceof WeftError, error.node], [true, 'picker']);
    for (const feeds of [{ x }, { x, index: x }, { x, index: [1] }, { x, index: () => 1 }, null]) {
      same((await failure(model.run(feeds))).code, 'invalid-input');
    }
    same((await model.run({ x, index: tensor([1n]) })).y, floats(6));
    await model.dispose();
    same((await failure(model.run({ x }))).code, 'disposed');
  },

  async 'feeds that are subarrays, shared, clamped or Buffers'({ open }) {
    const model = await open('bytes');
    const arrays = [Uint8Array.of(9, 1, 2, 9).subarray(1, 3), Uint8ClampedArray.of(1, 2)];
    if (globalThis.Buffer) arrays.push(Buffer.from([1, 2]));
    if (globalThis.SharedArrayBuffer) arrays.push(new Uint8Array(new SharedArrayBuffer(8), 3, 2));
    for (const data of arrays) {
      data.set([1, 2]);
      const running = model.run({ x: { dtype: 'uint8', shape: [2], data } });
      data.fill(0);
      same([(await running).y, [...data]], [floats(1, 2), [0, 0]]);
    }
  },

  async 'float16 as bits or as a Float16Array'({ open }) {
    const model = await open('halves');
    for (const data of [Uint16Array.of(0x3e00, 0xc000), globalThis.Float16Array?.of(1.5, -2)].filter(Boolean)) {
      same((await model.run({ x: { dtype: 'float16', shape: [2], data } })).y, floats(1.5, -2));
    }
  },

  async 'strings, sequences and empty tensors'({ open, tensor }) {
    const x = tensor(['a', '', 'ü😀']);
    same((await (await open('strings')).run({ x })).y, x);
    const items = [tensor([1n, 2n]), tensor([], [0], 'int64'), tensor([-3n])];
    same((await (await open('sequence')).run({ list: items.slice(0, 2), x: items[2] })).y, items);
  },

  async 'sources: bytes, a Blob and a Response'({ open, url }) {
    const bytes = new Uint8Array(await (await fetch(url('scale'))).arrayBuffer());
    const inside = Uint8Array.of(0, ...bytes, 0).subarray(1, -1);
    for (const source of [bytes, bytes.buffer, inside, new Blob([bytes]), await fetch(url('scale'))]) {
      await expectScales(await open(source));
    }
    same(bytes, inside);
  },

  async 'external data: beside a URL or a Response, or given'({ open, url }) {
    await expectScales(await open('external'));
    await expectScales(await open(await fetch(url('external'))));
    const blob = await (await fetch(url('external'))).blob();
    for (const weights of [url('weights.bin'), Float32Array.of(2, 3, 4), await fetch(url('weights.bin'))]) {
      await expectScales(await open(blob, { externalData: { 'weights.bin': weights } }));
    }
    same((await failure(open(blob))).code, 'io');
  },

  async 'progress, and an aborted load'({ open, url }) {
    const { size } = await (await fetch(url('sample'))).blob();
    let last;
    await open('sample', { onProgress: (progress) => (last = progress) });
    same([last.loaded, last.total], [size, size]);
    const controller = new AbortController();
    const loading = open('sample', { signal: controller.signal, onProgress: () => controller.abort('enough') });
    same(await failure(loading), 'enough');
  },

  async 'a planned pipeline of two stages'({ open, stages: { partition, pipeline, split } }) {
    const model = await open('scale', { optimize: false });
    const profile = await model.profile({ x: floats(1, 2, 3) }, { runs: 1 });
    const parts = await split(model, partition(profile, { stages: 2, mode: 'inference' }));
    const running = await pipeline(parts).finally(() => Promise.all(parts.map((part) => part.dispose())));
    try {
      const results = [];
      for await (const { y } of running.map([1, 2].map((n) => ({ x: floats(n, n, n) })))) results.push(y);
      same(results, [floats(-2, -3, -4), floats(-4, -6, -8)]);
      same((await failure(running.run({ x: steps(1) }))).stage, 0);
    } finally {
      await running.dispose();
    }
  },

  async 'plan, partialRun and inner values'({ open }) {
    const model = await open('scale', { optimize: false });
    const plan = await model.plan();
    same(
      plan.map(({ op }) => op),
      ['Neg', 'Mul'],
    );
    const { negated } = await model.partialRun({ x: floats(1, 2, 3) }, { outputs: ['negated'] });
    same(negated, floats(-1, -2, -3));
    same((await model.run({ negated })).y, floats(-2, -6, -12));
  },

  async 'profile, and a listener to each operator'({ open }) {
    const model = await open('scale', { optimize: false });
    const feeds = { x: floats(1, 2, 3) };
    const profile = await model.profile(feeds, { runs: 2, filter: ({ op }) => op === 'Mul' });
    same(
      [profile.operators.map(({ op, calls }) => [op, calls]), profile.table().includes('Mul')],
      [[['Mul', 1]], true],
    );
    const seen = [];
    await model.run(feeds, { verbose: ({ op }) => seen.push(op) });
    same(seen, ['Neg', 'Mul']);
    const verbose = () => {
      throw new RangeError('mine');
    };
    same((await failure(model.run(feeds, { verbose }))).name, 'RangeError');
    await expectScales(model);
  },

  async 'a graph is edited and loaded'({ open }) {
    const model = await open('scale', { optimize: false });
    const graph = await model.graph();
    graph.setConstant('w', floats(1, 0.5, -1));
    const loading = open(graph);
    graph.dispose();
    same((await (await loading).run({ x: floats(1, 2, 3) })).y, floats(-1, -1, 3));
    await expectScales(model);
  },

  async 'save, as bytes and to a stream'({ open }) {
    const model = await open('scale');
    await expectScales(await open(await model.save()));
    const pieces = [];
    await model.save({ format: 'onnx', to: new WritableStream({ write: (piece) => void pieces.push(piece) }) });
    await expectScales(await open(new Blob(pieces)));
  },

  async 'a stream keeps its state through an abort, and ends with its model'({ open }) {
    const model = await open('count');
    const stream = await model.stream({ carry: { next: 'total' }, initial: { total: zero } });
    const add = async (count, options) => (await stream.run({ steps: steps(count) }, options)).y.data[0];
    same(await Promise.all([add(2), add(3)]), [2, 5]);
    same((await failure(add(FOR_EVER, { signal: AbortSignal.timeout(30) }))).name, 'TimeoutError');
    same(await add(1), 6);
    await stream.reset();
    const last = add(4);
    await model.dispose();
    same([await last, (await failure(add(1))).code], [4, 'disposed']);
    await stream.dispose();
  },

  async "aborts at any moment leave a stream's state as its caller saw it"({ open }) {
    const stream = await (await open('count')).stream({ carry: { next: 'total' }, initial: { total: zero } });
    let total = 0;
    for (let i = 0; i < 40; i++) {
      const controller = new AbortController();
      const running = stream.run({ steps: steps(500) }, { signal: controller.signal });
      const other = stream.run({ steps: steps(1) });
      for (const end = performance.now() + i / 20; performance.now() < end; );
      controller.abort('stop');
      await running.then(
        () => (total += 500),
        (reason) => same(reason, 'stop'),
      );
      same((await other).y.data[0], ++total);
    }
  },

  async 'an abort stops only the run meant, queued or in progress'({ open }) {
    const model = await open('count');
    const [first, second, third] = [1, 2, 3].map(() => new AbortController());
    const count = (length, { signal }) => model.run({ steps: steps(length), total: zero }, { signal });
    const [running, queued, kept] = [count(FOR_EVER, first), count(FOR_EVER, second), count(7, third)];
    await pause(30);
    second.abort('second');
    same(await failure(queued), 'second');
    await pause(30);
    first.abort('first');
    same(await failure(running), 'first');
    same((await kept).y.data, [7]);
    third.abort();
    same(await failure(count(1, first)), 'first');
    same((await count(2, {})).y.data, [2]);
  },

  async 'an abort is heard inside a kernel, where memory is shared'({ open, sharesMemory }) {
    const model = await open('convolve');
    if (sharesMemory) {
      const feeds = LONG_CONVOLUTION();
      same((await failure(model.run(feeds, { signal: AbortSignal.timeout(300) }))).name, 'TimeoutError');
    }
    same((await model.run(SHORT_CONVOLUTION)).y.data, [6, 6]);
  },

  async 'memory stays flat over 1,000 loads'({ open, url, memory }) {
    const bytes = await (await fetch(url('scale'))).arrayBuffer();
    await open('sample');
    await (await open(bytes)).dispose();
    const before = await memory();
    for (let i = 0; i < 1000; i++) await (await open(bytes)).dispose();
    const after = await memory();
    same(
      [before.liveBytes >= 256 * 192 * 4, after.liveBytes, after.heapBytes <= before.heapBytes],
      [true, before.liveBytes, true],
    );
  },
};

/** Runs a check with these load options, and disposes of what it loaded. */
export async function runCheck(check, { weftnn, stages, url, options, sharesMemory }) {
  const models = [];
  const open = async (source, more) => {
    const model = await weftnn.load(typeof source === 'string' ? url(source) : source, { ...options, ...more });
    models.push(model);
    return model;
  };
  try {
    await check({ ...weftnn, stages, open, url, sharesMemory });
  } finally {
    await Promise.all(models.map((model) => model.dispose()));
  }
}
