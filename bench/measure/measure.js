// Times the runtimes on one row, taking turns, so that a machine whose speed drifts is as unkind to each.
import { existsSync } from 'node:fs';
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

/**
 * @typedef {object} Pace
 * @property {number} rounds the turns that each contestant takes
 * @property {number} turnMs
 * @property {number} warmUpMs
 * @property {number} [enoughMs] after three rounds, no more begin once the contestants have had this long on average
 * @property {(contestant: object, turn: () => Promise<number>) => Promise<number>} [during] surrounds each turn
 */

const LEAST_ROUNDS = 3;
// By the end of so long a run, the host has optimised the hot functions.
const SELF_WARMING_MS = 1000;

/** The argument of a contestant's `open`. */
export function settingsFor(host, work, runtime, threads, { binary, builds }) {
  if (work.settings) return { runtime, threads, ...work.settings };
  const { path, feeds, outputName } = runtime === 'litert' ? work.converted : work;
  // onnxruntime-web must be told of a model's external data. Exporters name that file after the model.
  const data = `${path}.data`;
  const externalData = existsSync(data) ? [{ path: basename(data), data: host.locate(data) }] : undefined;
  const build = builds[runtime];
  const opener = build ? (work.api ?? 'weftnn') : runtime;
  return { runtime: opener, threads, binary, build, path: host.locate(path), feeds, externalData, outputName };
}

/**
 * Returns, for each thread count and by runtime, `{ runtime, threads }` with `{ ms, spread, loadMs, firstRunMs,
 * peakBytes }`, or with `{ error }` if it failed or was wrong. `work` is a prepared row, with its `expected` outputs.
 * `settings` holds a Pace. A thread count that is undefined is the runtime's default.
 */
export async function measure(host, work, settings) {
  const { runtimes, threadCounts, rounds, turnMs, warmUpMs, enoughMs = Infinity } = settings;
  const { during = (_contestant, turn) => turn() } = settings;
  const entries = [];
  const eachInTurn = async (list, body) => {
    for (const entry of list.filter(({ result }) => !result.error)) {
      try {
        await body(entry);
        await entry.contestant.settle();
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
      Object.assign(result, await contestant.call('open', settingsFor(host, work, runtime, threads, settings)));
    });
    await eachInTurn(entries, async ({ contestant, result }) => {
      if (result.firstRunMs < SELF_WARMING_MS) await contestant.call('time', warmUpMs);
    });
    const deadline = performance.now() + enoughMs * entries.length;
    for (let round = 0; round < rounds && (round < LEAST_ROUNDS || performance.now() < deadline); round++) {
      await eachInTurn(round % 2 ? entries.toReversed() : entries, async ({ contestant, samples }) => {
        samples.push(await during(contestant, () => contestant.call('time', turnMs)));
      });
    }
    await eachInTurn(entries, async ({ contestant, samples, result }) => {
      Object.assign(result, summarize(samples), { peakBytes: await contestant.peakBytes?.() });
      work.check(await contestant.call('outputs'), work.expected);
    });
  } finally {
    for (const { contestant } of entries) await contestant.close();
  }
  return threadCounts.map((count) =>
    Object.fromEntries(
      entries
        .filter(({ threads }) => threads === count)
        .map(({ runtime, threads, result }) => [runtime, { runtime, threads, ...result }]),
    ),
  );
}
