// Greedy decoding with a KV cache, on any model that has `inputs` and `run`: weftnn's or the oracle's.
import { tensorOf } from '../support/dtypes.js';
import { int64 } from './feeds.js';

const pastInputs = (model) => model.inputs.filter(({ name }) => name.startsWith('past_key_values.'));
const presentOf = (name) => name.replace('past_key_values.', 'present.');

/** `{ output: input }` for every part of the cache. */
export const carryOf = (model) => Object.fromEntries(pastInputs(model).map(({ name }) => [presentOf(name), name]));

/** A cache of no tokens. Exporters often leave the head size symbolic; it is 64 in every model of the catalog. */
export function emptyCache(model) {
  return Object.fromEntries(pastInputs(model).map(({ name, shape }) => [name, tensorOf([], [1, shape[1], 0, 64])]));
}

/** The cache that a run's results make for the next run. */
export function nextCache(model, results) {
  return Object.fromEntries(pastInputs(model).map(({ name }) => [name, results[presentOf(name)]]));
}

/** What a decoder needs, besides its cache, to read `ids` after `past` tokens. */
export function tokenFeeds(model, ids, past) {
  const positions = ids.map((_, i) => past + i);
  const known = {
    input_ids: int64(ids, [1, ids.length]),
    attention_mask: int64(Array(past + ids.length).fill(1), [1, past + ids.length]),
    position_ids: int64(positions, [1, ids.length]),
    cache_position: int64(positions),
    use_cache_branch: tensorOf([past > 0 ? 1 : 0], [1], 'bool'),
  };
  return Object.fromEntries(model.inputs.filter(({ name }) => name in known).map(({ name }) => [name, known[name]]));
}

/** `step(feeds)` runs the model and looks after the cache. Returns the tokens chosen, and the logits they came from. */
export async function greedy(model, step, prompt, count) {
  const tokens = [];
  const logits = [];
  for (let ids = prompt, past = 0; tokens.length < count; past += ids.length, ids = tokens.slice(-1)) {
    const { shape, data } = (await step(tokenFeeds(model, ids, past))).logits;
    const last = data.slice(-shape.at(-1));
    tokens.push(last.reduce((best, value, id) => (value > last[best] ? id : best), 0));
    logits.push(tensorOf(last));
  }
  return { tokens: int64(tokens), logits };
}

/** A `step` that feeds the cache back by hand. An encoder's keys and values are computed only by the first run. */
export function feedingBack(model, fixedFeeds = {}) {
  let cache;
  return async (feeds) => {
    const results = await model.run({ ...fixedFeeds, ...feeds, ...(cache ?? emptyCache(model)) });
    const kept = Object.entries(cache ?? {}).filter(([name]) => name.includes('.encoder.'));
    cache = { ...nextCache(model, results), ...Object.fromEntries(kept) };
    return results;
  };
}
