// Counts what a runtime asks of WebGPU, which is the same on any adapter.
import { PROMPT_TOKENS, tokenFeeds } from '../../examples/gpu/compare.js';

/** Wraps the methods of WebGPU's classes, until `stop` is called. */
export function startCounting({ GPUBuffer, GPUComputePassEncoder, GPUDevice, GPUQueue }) {
  const counts = { dispatches: 0, created: 0, compiled: 0, readbacks: 0, bytesUp: 0, bytesDown: 0, liveBytes: 0 };
  const live = new WeakSet();
  const restorers = [];
  const watch = ({ prototype }, method, note) => {
    const original = prototype[method];
    prototype[method] = function (...args) {
      const result = original.apply(this, args);
      note(args, result, this);
      return result;
    };
    restorers.push(() => Object.assign(prototype, { [method]: original }));
  };
  watch(GPUComputePassEncoder, 'dispatchWorkgroups', () => counts.dispatches++);
  watch(GPUDevice, 'createBindGroup', () => counts.created++);
  watch(GPUDevice, 'createShaderModule', () => counts.compiled++);
  watch(GPUDevice, 'createBuffer', ([{ size, mappedAtCreation }], buffer) => {
    counts.created++;
    counts.liveBytes += Number(size);
    if (mappedAtCreation) counts.bytesUp += Number(size);
    live.add(buffer);
  });
  watch(GPUBuffer, 'destroy', (_args, _result, buffer) => {
    if (live.delete(buffer)) counts.liveBytes -= buffer.size;
  });
  watch(GPUBuffer, 'mapAsync', ([, , size], _result, buffer) => {
    counts.readbacks++;
    counts.bytesDown += Number(size ?? buffer.size);
  });
  watch(GPUQueue, 'writeBuffer', ([, , data, , size]) => {
    counts.bytesUp += size === undefined ? data.byteLength : Number(size) * (data.BYTES_PER_ELEMENT ?? 1);
  });
  const during = async (work) => {
    const before = { ...counts };
    await work();
    return Object.fromEntries(Object.keys(counts).map((key) => [key, counts[key] - before[key]]));
  };
  return { counts, during, stop: () => restorers.forEach((restore) => void restore()) };
}

/** The feeds of an encoder's first sequence, cut to a length. */
const shortened = (feeds, length) =>
  Object.fromEntries(
    Object.entries(feeds).map(([name, { dtype, data }]) => [
      name,
      { dtype, shape: [1, length], data: data.slice(0, length) },
    ]),
  );

/** For a warm run, or a decoder's token. `compiled` is for runs at new lengths. */
export async function countRun(classes, model, runtime) {
  const { counts, during, stop } = startCounting(classes);
  try {
    const loaded = await runtime(model);
    let length = 0;
    const run = (tokens) => {
      length += tokens;
      return loaded.run(model.carry ? tokenFeeds(model, length - tokens, tokens) : model.feeds);
    };
    for (const tokens of [PROMPT_TOKENS, 1, 1]) await run(tokens);
    const warm = await during(() => run(1));
    const { liveBytes } = counts;
    const hasLength = model.carry || model.feeds.input_ids;
    const { compiled } = await during(async () => {
      for (const tokens of hasLength ? [3, 17, 50] : []) {
        length = 0;
        if (model.carry) await loaded.restart().then(() => run(tokens));
        else await loaded.run(shortened(model.feeds, tokens));
      }
    });
    await loaded.dispose();
    return { ...warm, liveBytes, compiled: hasLength ? compiled : undefined };
  } finally {
    stop();
  }
}

/** @param {{ title: string, fileBytes: number, counts: object[] }[]} rows with counts for each runtime */
export function countsTable(rows) {
  const pair = (counts, spell) =>
    counts[0].compiled === undefined && !spell(counts[0]) ? '' : counts.map(spell).join(' / ');
  const kilobytes = (bytes) => (bytes / 1e3).toFixed(bytes < 1e4 ? 1 : 0);
  const columns = {
    Dispatches: ({ dispatches }) => `${dispatches}`,
    'Buffers and bind groups made': ({ created }) => `${created}`,
    Readbacks: ({ readbacks }) => `${readbacks}`,
    'KB up': ({ bytesUp }) => kilobytes(bytesUp),
    'KB down': ({ bytesDown }) => kilobytes(bytesDown),
    'Shaders for new lengths': ({ compiled }) => compiled?.toString(),
    'MB on the device': ({ liveBytes }) => (liveBytes / 1e6).toFixed(0),
  };
  return {
    header: ['Model', ...Object.keys(columns), 'MB in the file'],
    lines: rows.map(({ title, fileBytes, counts }) => [
      title,
      ...Object.values(columns).map((spell) => pair(counts, spell)),
      (fileBytes / 1e6).toFixed(0),
    ]),
  };
}
