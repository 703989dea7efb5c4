// Times two runtimes in turns. This runs on the page, and in `npm run bench -- --device webgpu`.
import { buildTrivialModel } from './builder.js';
import { int64, someTokens } from './models.js';
import { onCapturingOnnxRuntime, onOnnxRuntime, onWeftnn } from './runtimes.js';

/**
 * @typedef {import('./runtimes.js').Runtime} Runtime
 * @typedef {{ ours: Runtime, peer: Runtime, capturingPeer: Runtime, referee: Runtime }} Entrants
 * @typedef {object} Row
 * @property {string} title
 * @property {number[]} ms for weftnn, and then its peer
 * @property {number[]} [firstMs]
 * @property {boolean} [isApart] left out of the mean
 */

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
 * @param {typeof import('weftnn')} weftnn
 * @param {typeof import('onnxruntime-web')} ort
 * @returns {Promise<Entrants>}
 */
export async function startEntrants(weftnn, ort) {
  const [ours, peer] = [onWeftnn(weftnn), onOnnxRuntime(ort)];
  const trivial = await buildTrivialModel(weftnn.createGraph);
  for (const runtime of [ours, peer]) await (await runtime(trivial)).dispose();
  const capturingPeer = onCapturingOnnxRuntime(ort, weftnn.createGraph);
  return { ours, peer, capturingPeer, referee: onOnnxRuntime(ort, 'wasm') };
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

function agree(actual, expected) {
  const largest = expected.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const isClose = (value, i) => Math.abs(value - expected[i]) <= MOST_DIFFERENCE * largest;
  return actual.length === expected.length && actual.every(isClose);
}

/** If the results differ, the referee decides. Throws if weftnn's is wrong. */
async function isPeerWrong(model, [ours, theirs], referee) {
  if (agree(ours, theirs)) return false;
  const loaded = await referee(model);
  const { result: expected } = await takeTurn(model, loaded, 0).finally(loaded.dispose);
  if (!agree(ours, expected)) throw new Error(`${model.title}: weftnn's result is not that of onnxruntime on the CPU`);
  return !agree(theirs, expected);
}

/** @param {Runtime[]} runtimes weftnn, and then its peer @param {Runtime} referee @returns {Promise<Row[]>} */
async function race(model, runtimes, referee, rounds) {
  const entries = [];
  try {
    for (const runtime of runtimes) {
      const { ms: loadMs, result: loaded } = await timed(() => runtime(model));
      const entry = { loaded, turns: [] };
      entries.push(entry);
      const { firstMs, result } = await takeTurn(model, loaded, TURN_MS);
      Object.assign(entry, { firstMs: loadMs + firstMs, result });
    }
    const results = entries.map(({ result }) => result);
    const remark = (await isPeerWrong(model, results, referee)) ? " (the peer's result is wrong)" : '';
    for (let round = 0; round < rounds; round++) {
      for (const { loaded, turns } of round % 2 ? entries.toReversed() : entries) {
        turns.push((await takeTurn(model, loaded, TURN_MS)).parts);
      }
    }
    return Object.keys(entries[0].turns[0]).map((part, i) => ({
      title: model.title + part + remark,
      ms: entries.map(({ turns }) => median(turns.map((turn) => turn[part]))),
      firstMs: i === 0 ? entries.map(({ firstMs }) => firstMs) : undefined,
    }));
  } finally {
    for (const { loaded } of entries) await loaded.dispose();
  }
}

/**
 * A decoder has one more row, for a token beside a peer that replays its commands.
 * @param {{ title: string }} model from buildModel
 * @param {Entrants} entrants
 * @returns {Promise<Row[]>}
 */
export async function compare(model, { ours, peer, capturingPeer, referee }, rounds) {
  const rows = await race(model, [ours, peer], referee, rounds);
  if (!model.carry) return rows;
  const title = `${model.title} beside graph capture`;
  const [, token] = await race({ ...model, title }, [ours, capturingPeer], referee, rounds);
  return [...rows, { ...token, isApart: true }];
}

/** @param {Row[]} rows @returns {{ header: string[], lines: string[][] }} */
export function speedTable(rows) {
  const figure = (ms) => ms?.toFixed(ms < 10 ? 2 : ms < 100 ? 1 : 0) ?? '';
  const ratioOf = ({ ms: [ours, theirs] }) => theirs / ours;
  const ratios = rows.filter(({ isApart }) => !isApart).map(ratioOf);
  const mean = Math.exp(ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length);
  const lines = rows.map(({ title, ms, firstMs = [] }) => [
    title,
    ...ms.map(figure),
    `${ratioOf({ ms }).toFixed(2)}×`,
    figure(firstMs[0]),
    figure(firstMs[1]),
  ]);
  return {
    header: ['Model', 'weftnn, ms', 'onnxruntime-web', 'Ratio', 'First result, ms', 'onnxruntime-web'],
    lines: [...lines, ['Geometric mean', '', '', `${mean.toFixed(2)}×`, '', '']],
  };
}
