// Times the runtimes on one row, taking turns, so that a machine whose speed drifts is as unkind to each.
import { existsSync, statSync } from 'node:fs';
import { basename } from 'node:path';

/** @param {number[]} samples */
export function summarize(samples) {
  const sorted = samples.toSorted((a, b) => a - b);
  const quantile = (q) => {
    const position = q * (sorted.length - 1);
    return sorted[Math.floor(position)] + (sorted[Math.ceil(position)] - sorted[Math.floor(position)]) * (position % 1);
  };
  const median = quantile(0.5);
  return { ms: median, spread: (quantile(0.75) - quantile(0.25)) / 2 / median };
}

/** onnxruntime-web must be told of a model's external data. Exporters name that file after the model. */
function settingsFor(host, work, runtime) {
  if (work.settings) return work.settings;
  const { path, feeds, outputName } = runtime === 'litert' ? work.tflite : work;
  const data = `${path}.data`;
  const externalData = existsSync(data) ? [{ path: basename(data), data: host.locate(data) }] : undefined;
  return { path: host.locate(path), feeds, externalData, outputName };
}

/**
 * Returns, for each thread count and by runtime, `{ ms, spread, loadMs, firstRunMs, peakBytes }`, or `{ error }` if it failed or was wrong.
 * `work` is what a row's `prepare` gave, with its `check` and the `expected` outputs.
 */
export async function measure(host, work, { runtimes, threadCounts, binary, rounds, turnMs, warmUpMs }) {
  const entries = [];
  const eachInTurn = async (list, body) => {
    for (const entry of list.filter(({ result }) => !result.error)) {
      try {
        await body(entry);
        await entry.contestant.call('settle');
      } catch (error) {
        entry.result = { error: error.message };
      }
    }
  };
  try {
    for (const threads of threadCounts) {
      for (const runtime of runtimes)
        entries.push({ runtime, threads, contestant: await host.start(runtime), samples: [], result: {} });
    }
    // Otherwise the first to load would share the cores with the others' start-up.
    await eachInTurn(entries, () => {});
    await eachInTurn(entries, async ({ runtime, threads, contestant, result }) => {
      Object.assign(
        result,
        await contestant.call('open', { runtime, threads, binary, ...settingsFor(host, work, runtime) }),
      );
      await contestant.call('time', warmUpMs);
    });
    for (let round = 0; round < rounds; round++) {
      await eachInTurn(round % 2 ? entries.toReversed() : entries, async ({ contestant, samples }) => {
        samples.push(await contestant.call('time', turnMs));
      });
    }
    await eachInTurn(entries, async ({ contestant, samples, result }) => {
      Object.assign(result, summarize(samples), { peakBytes: await contestant.call('peakBytes') });
      work.check(await contestant.call('outputs'), work.expected);
    });
  } finally {
    for (const { contestant } of entries) await contestant.close();
  }
  return threadCounts.map((count) =>
    Object.fromEntries(
      entries.filter(({ threads }) => threads === count).map(({ runtime, result }) => [runtime, result]),
    ),
  );
}

/** The model as a .weft file, made by the build under test. */
async function asWeft(work) {
  const { load } = await import('weftnn');
  const path = work.path.replace(/\.onnx$/, '.weft');
  const model = await load(work.path, { threads: 1 });
  await model.save({ to: path });
  await model.dispose();
  return { ...work, path };
}

/**
 * The time from starting a process or page to its first result, for each runtime and for weftnn with a .weft file.
 * The model's file is on a local disk.
 */
export async function measureColdStart(host, work, { runtimes, binary, rounds }) {
  const entries = runtimes.map((runtime) => ({ runtime, work, samples: [] }));
  if (runtimes.includes('weftnn')) entries.unshift({ runtime: 'weftnn', work: await asWeft(work), samples: [] });
  for (let round = 0; round < rounds; round++) {
    for (const entry of entries) {
      const { runtime } = entry;
      const start = performance.now();
      const contestant = await host.start(runtime);
      try {
        const settings = { runtime, threads: 1, binary, ...settingsFor(host, entry.work, runtime) };
        entry.heapBytes = (await contestant.call('open', settings)).heapBytes;
        entry.samples.push(performance.now() - start);
      } finally {
        await contestant.close();
      }
    }
  }
  return entries.map(({ runtime, work: { path }, samples, heapBytes }) => ({
    runtime,
    file: basename(path),
    fileBytes: statSync(path).size,
    heapBytes,
    ...summarize(samples),
  }));
}
