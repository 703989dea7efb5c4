// Times two runtimes in turns. This runs on the page, and in `npm run bench -- --device webgpu`.
import { buildModel } from './builder.js';
import { int64, someTokens } from './models.js';

export const PROMPT_TOKENS = 128;
const NEW_TOKENS = 32;
const TURN_MS = 150;
// Of the largest result.
const MOST_DIFFERENCE = 1e-3;

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const int32 = (value, shape) => ({ dtype: 'int32', shape, data: Int32Array.of(value) });

/** What gives a decoder `count` tokens after `past` others. @param {{ vocabulary: number }} model */
export const tokenFeeds = ({ vocabulary }, past, count) => ({
  input_ids: int64(someTokens(past + count, vocabulary).slice(past), [1, count]),
  last_keys: int32(past + count - 1, [1]),
  total_length: int32(past + count, []),
});

async function timed(work) {
  const start = performance.now();
  const result = await work();
  return { ms: performance.now() - start, result };
}

/**
 * Starts the engines, so that a first result includes only a model's own loading and shaders.
 * @param {typeof import('weftnn').createGraph} createGraph
 * @param {import('./runtimes.js').Runtime[]} runtimes
 */
export async function warmUp(createGraph, runtimes) {
  const trivial = await buildModel(createGraph, (b) => {
    b.graph.setOutputs({ y: b.op('Neg', [b.graph.addInput('x', { dtype: 'float32', shape: [4] })]) });
  });
  for (const runtime of runtimes) await (await runtime(trivial)).dispose();
}

/** The milliseconds of each part of the model's work, and a result. */
async function takeTurn(model, loaded, turnMs) {
  if (model.carry) {
    await loaded.restart();
    const prompt = await timed(() => loaded.run(tokenFeeds(model, 0, PROMPT_TOKENS)));
    const tokens = [];
    for (let i = 0; i < NEW_TOKENS; i++) {
      const feeds = tokenFeeds(model, PROMPT_TOKENS + i, 1);
      tokens.push(await timed(() => loaded.run(feeds)));
    }
    const parts = { [`, ${PROMPT_TOKENS}-token prompt`]: prompt.ms, ', one token': median(tokens.map(({ ms }) => ms)) };
    return { parts, firstMs: prompt.ms, result: tokens.at(-1).result };
  }
  const runs = [];
  const end = performance.now() + turnMs;
  do runs.push(await timed(() => loaded.run(model.feeds)));
  while (performance.now() < end);
  return { parts: { '': median(runs.map(({ ms }) => ms)) }, firstMs: runs[0].ms, result: runs[0].result };
}

function checkAgreement(title, [ours, theirs]) {
  const largest = theirs.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const difference = ours.reduce((most, value, i) => Math.max(most, Math.abs(value - theirs[i])), 0);
  if (ours.length === theirs.length && difference <= MOST_DIFFERENCE * largest) return;
  throw new Error(`${title}: the runtimes differ by ${difference}, where the largest result is ${largest}`);
}

/**
 * @typedef {{ title: string, ms: number[], firstMs?: number[] }} Row with a figure for each runtime
 * @param {{ title: string }} model from buildModel
 * @param {import('./runtimes.js').Runtime[]} runtimes weftnn, and then its peer
 * @returns {Promise<Row[]>}
 */
export async function compare(model, runtimes, rounds) {
  const entries = [];
  try {
    for (const runtime of runtimes) {
      const { ms: loadMs, result: loaded } = await timed(() => runtime(model));
      const entry = { loaded, turns: [] };
      entries.push(entry);
      const { firstMs, result } = await takeTurn(model, loaded, TURN_MS);
      Object.assign(entry, { firstMs: loadMs + firstMs, result });
    }
    checkAgreement(
      model.title,
      entries.map(({ result }) => result),
    );
    for (let round = 0; round < rounds; round++) {
      for (const { loaded, turns } of round % 2 ? entries.toReversed() : entries) {
        turns.push((await takeTurn(model, loaded, TURN_MS)).parts);
      }
    }
    return Object.keys(entries[0].turns[0]).map((part, i) => ({
      title: model.title + part,
      ms: entries.map(({ turns }) => median(turns.map((turn) => turn[part]))),
      firstMs: i === 0 ? entries.map(({ firstMs }) => firstMs) : undefined,
    }));
  } finally {
    for (const { loaded } of entries) await loaded.dispose();
  }
}

/** @param {Row[]} rows @returns {{ header: string[], lines: string[][] }} */
export function speedTable(rows) {
  const figure = (ms) => ms?.toFixed(ms < 10 ? 2 : ms < 100 ? 1 : 0) ?? '';
  const ratios = rows.map(({ ms: [ours, theirs] }) => theirs / ours);
  const mean = Math.exp(ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length);
  const lines = rows.map(({ title, ms, firstMs = [] }, i) => [
    title,
    ...ms.map(figure),
    `${ratios[i].toFixed(2)}×`,
    figure(firstMs[0]),
    figure(firstMs[1]),
  ]);
  return {
    header: ['Model', 'weftnn, ms', 'onnxruntime-web', 'Ratio', 'First result, ms', 'onnxruntime-web'],
    lines: [...lines, ['Geometric mean', '', '', `${mean.toFixed(2)}×`, '', '']],
  };
}
