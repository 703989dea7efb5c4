// Long use, in Node or in a page. It imports nothing, and gets the package's exports.

const RUNS = 100_000;
const CYCLES = 1000;

/**
 * Memory after the first tenth of `count` steps, and after the last.
 * @param {() => Promise<object>} memory
 * @param {number} count
 * @param {() => Promise<unknown>} step
 */
async function watch(memory, count, step) {
  let early;
  for (let i = 0; i < count; i++) {
    if (i === count / 10) early = await memory();
    await step();
  }
  return { count, early, late: await memory() };
}

/**
 * @param {typeof import('weftnn')} weftnn
 * @param {Uint8Array} bytes a model that takes `ids`, of [batch, length]
 */
export async function soak({ load, memory }, bytes) {
  let state = 1;
  const upTo = (most) => {
    state = (state * 48271) % 2147483647;
    return 1 + (state % most);
  };
  const feeds = () => {
    const shape = [upTo(4), upTo(32)];
    return { ids: { dtype: 'int32', shape, data: new Int32Array(shape[0] * shape[1]).fill(upTo(1000)) } };
  };
  // It stays through the cycles too, or a worker would end between them and take any leak with it.
  const model = await load(bytes, { threads: 1 });
  const runs = await watch(memory, RUNS, () => model.run(feeds()));
  const cycles = await watch(memory, CYCLES, async () => {
    const other = await load(bytes, { threads: 1 });
    await other.run(feeds());
    await other.dispose();
  });
  await model.dispose();
  return { 'runs with changing shapes': runs, 'cycles of load, run and dispose': cycles };
}
