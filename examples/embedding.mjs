// Sentence embeddings from MiniLM, in Node and in browsers.

/** The length that the model was trained for. */
const MAX_TOKENS = 256;

/**
 * A text that is too long is cut, but keeps its closing token.
 * @param {import('@huggingface/tokenizers').Tokenizer} tokenizer
 * @param {string} text
 * @returns {number[]}
 */
export function tokenIds(tokenizer, text) {
  const all = tokenizer.encode(text).ids;
  return [...all.slice(0, -1).slice(0, MAX_TOKENS - 1), all.at(-1)];
}

/**
 * @param {import('@huggingface/tokenizers').Tokenizer} tokenizer
 * @param {string} text
 * @returns {import('weftnn').Feeds}
 */
export function feedsOf(tokenizer, text) {
  const ids = tokenIds(tokenizer, text);
  const row = (values) => ({ dtype: 'int64', shape: [1, ids.length], data: BigInt64Array.from(values, BigInt) });
  return { input_ids: row(ids), attention_mask: row(ids.map(() => 1)), token_type_ids: row(ids.map(() => 0)) };
}

/**
 * A text's embedding is the mean of its tokens' vectors, scaled to length 1.
 * @param {Pick<import('weftnn').Model, 'run'>} model
 * @param {import('@huggingface/tokenizers').Tokenizer} tokenizer
 * @param {string} text
 * @returns {Promise<Float32Array>}
 */
export async function embed(model, tokenizer, text) {
  const { last_hidden_state: states } = await model.run(feedsOf(tokenizer, text));
  const sum = new Float32Array(states.shape[2]);
  for (let i = 0; i < states.data.length; i++) sum[i % sum.length] += states.data[i];
  const length = Math.hypot(...sum);
  return sum.map((value) => value / length);
}

/**
 * The items, nearest first, each with its cosine similarity as `score`.
 * @template {{ embedding: Float32Array }} T
 * @param {T[]} items
 * @param {Float32Array} wanted
 * @returns {(T & { score: number })[]}
 */
export function rank(items, wanted) {
  return items
    .map((item) => ({ ...item, score: item.embedding.reduce((sum, value, i) => sum + value * wanted[i], 0) }))
    .sort((a, b) => b.score - a.score);
}
