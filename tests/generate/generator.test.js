import { loadGenerator } from 'weftnn/generate';
import { expectFailure, liveBytes } from '../api/support.js';
import * as tiny from './tiny.js';

const { END, GGUF_KEYS, bytesOf, gguf, ggufTensors, referenceGreedy, referenceLogits } = tiny;
const folder = tiny.folders();
const prompt = bytesOf('Once upon a loom');
const greedy = referenceGreedy(prompt, 12);
const endless = { ignoreEos: true };

async function withGenerator(source, options, body) {
  const llm = await loadGenerator(source, options);
  try {
    return await body(llm);
  } finally {
    await llm.dispose();
  }
}

/** Makes the model say these bytes, which must all differ, in their order. */
const saying = (text) => ({
  logitBias: Object.fromEntries(bytesOf(text).map((token, i) => [token, 1e6 - 1e4 * i])),
  repetitionPenalty: 1e3,
  maxTokens: bytesOf(text).length,
});

describe.each([
  ['on this thread', false],
  ['in a worker', true],
])('%s', (_, worker) => {
  let llm;
  beforeAll(async () => {
    llm = await loadGenerator(folder(tiny.checkpoint()), { worker });
  });
  afterAll(() => llm.dispose());

  test('greedy tokens are those of plain loops, and the pieces make the text', async () => {
    const pieces = await Array.fromAsync(llm.generate(prompt, { maxTokens: 12, ...endless }));
    expect(pieces.map(({ token }) => token)).toEqual(greedy);
    const text = await llm.decode(greedy);
    expect(pieces.map((piece) => piece.text).join('')).toBe(text);
    expect(await llm.complete(prompt, { maxTokens: 12, ...endless })).toEqual({
      text,
      tokens: greedy,
      finish: 'length',
      usage: { promptTokens: prompt.length, cachedTokens: prompt.length, newTokens: 12 },
    });
  });

  test('scores are the log-probabilities of plain loops, across chunks', async () => {
    const ids = bytesOf('The quick brown fox jumps over the lazy dog, and then over it again for luck.');
    const logits = referenceLogits(ids);
    const scores = await llm.score(ids);
    expect(scores).toHaveLength(ids.length - 1);
    for (const [i, score] of scores.entries()) {
      const total = logits[i].reduce((sum, logit) => sum + Math.exp(logit), 0);
      expect(score).toBeCloseTo(logits[i][ids[i + 1]] - Math.log(total), 3);
    }
  });

  test('a shared prefix is not computed again', async () => {
    const usageOf = async (ids) => (await llm.complete(ids, { maxTokens: 4, ...endless })).usage.cachedTokens;
    await usageOf(bytesOf('other'));
    expect(await usageOf(prompt)).toBe(0);
    expect(await usageOf([...prompt, ...greedy.slice(0, 4), 50])).toBe(prompt.length + 3);
    const edited = [...prompt.slice(0, 5), 60, 61];
    expect(await llm.complete(edited, { maxTokens: 6, ...endless })).toMatchObject({
      tokens: referenceGreedy(edited, 6),
      usage: { cachedTokens: 5 },
    });
  });

  test('calls that overlap queue', async () => {
    const other = bytesOf('Once more');
    const results = await Promise.all(
      [prompt, other, prompt].map((ids) => llm.complete(ids, { maxTokens: 12, ...endless })),
    );
    expect(results.map(({ tokens }) => tokens)).toEqual([greedy, referenceGreedy(other, 12), greedy]);
  });

  test('an abort, or leaving the loop, stops the work and spoils nothing', async () => {
    const controller = new AbortController();
    const reason = new Error('enough');
    const consume = async () => {
      for await (const _piece of llm.generate(prompt, { signal: controller.signal, ...endless }))
        controller.abort(reason);
    };
    await expect(consume()).rejects.toBe(reason);
    const long = [...prompt, ...referenceGreedy(prompt, 1)];
    for await (const _piece of llm.generate(long, endless)) break;
    expect((await llm.complete(prompt, { maxTokens: 12, ...endless })).tokens).toEqual(greedy);
  });

  test('a seed repeats a text, and another gives another', async () => {
    const sample = async (seed) =>
      (await llm.complete(prompt, { temperature: 3, seed, maxTokens: 20, ...endless })).tokens;
    const first = await sample(1);
    expect(await sample(2)).not.toEqual(first);
    expect(await sample(1)).toEqual(first);
  });

  test('a character that spans tokens comes whole', async () => {
    const pieces = await Array.fromAsync(llm.generate([1], saying('a🧵€')));
    expect(pieces.map(({ text }) => text)).toEqual(['a', '', '', '', '🧵', '', '', '€']);
  });

  test('a stop string that spans tokens never shows, and a false start does', async () => {
    const texts = async (stop) =>
      (await Array.fromAsync(llm.generate([1], { ...saying('abcdef'), stop }))).map(({ text }) => text);
    expect(await texts('cde')).toEqual(['a', 'b', '', '', '']);
    expect(await texts(['bcx', 'efg'])).toEqual(['a', '', '', 'bcd', '', 'ef']);
    expect(await llm.complete([1], { ...saying('abcdef'), stop: ['de', 'bcd'] })).toMatchObject({
      text: 'a',
      finish: 'stop',
    });
  });

  test('the end token ends the answer', async () => {
    expect(await llm.complete(prompt, { logitBias: { [END]: 100 } })).toMatchObject({
      text: '',
      tokens: [],
      finish: 'stop',
    });
  });

  test.each([
    ['a prompt past the context', [Array(513).fill(5)], 'limit', /513 tokens.*512/],
    ['a prompt that fills the context', [Array(512).fill(5)], 'limit', /no room/],
    ['an empty prompt', [''], 'invalid-input', /no tokens/],
    ['a token past the vocabulary', [[5, 9999]], 'invalid-input', /9999/],
    ['a message without content', [[{ role: 'user' }]], 'invalid-input', /messages\[0\]\.content/],
    ['a misspelt option', [prompt, { max_tokens: 3 }], 'invalid-input', /max_tokens/],
    ['a topP above one', [prompt, { topP: 90 }], 'invalid-input', /topP/],
    ['a bias past the vocabulary', [prompt, { logitBias: { 9999: 1 } }], 'invalid-input', /9999/],
  ])('%s is refused, and the generator lives on', async (_name, args, code, message) => {
    await expectFailure(llm.complete(...args), code, message);
    expect((await llm.complete(prompt, { maxTokens: 12, ...endless })).tokens).toEqual(greedy);
  });
});

test('a misspelt option of loadGenerator is refused', () =>
  expectFailure(loadGenerator(gguf(), { kvcache: 'float16' }), 'invalid-input', /"kvcache"/));

test('an answer ends when the context is full', () =>
  withGenerator(gguf(), { contextLength: prompt.length + 5 }, async (llm) => {
    expect(await llm.complete(prompt, endless)).toMatchObject({ tokens: greedy.slice(0, 5), finish: 'length' });
  }));

test.each(['float32', 'float16'])(
  'with a %s cache, a long text does not depend on how it was read',
  async (kvCache) => {
    const source = gguf(GGUF_KEYS, ggufTensors(true));
    const long = Array.from({ length: 300 }, (_, i) => 3 + ((i * i) % 250));
    const options = { maxTokens: 40, temperature: 1, seed: 1, ...endless };
    const whole = await withGenerator(source, { kvCache, threads: 1 }, (llm) => llm.complete(long, options));
    await withGenerator(source, { kvCache, threads: 2 }, async (llm) => {
      for (const length of [1, 2, 7, 140, 299]) await llm.complete(long.slice(0, length), { maxTokens: 1 });
      expect((await llm.complete(long, options)).tokens).toEqual(whole.tokens);
    });
  },
);

test("sampling follows the model's own settings", async () => {
  const settings = { do_sample: true, temperature: 4, top_k: 3 };
  const source = folder(tiny.checkpoint({ 'generation_config.json': JSON.stringify(settings) }));
  const logits = referenceLogits(prompt).at(-1);
  const likeliest = logits.toSorted((a, b) => b - a).slice(0, 3);
  await withGenerator(source, {}, async (llm) => {
    const seen = new Set();
    for (let seed = 0; seed < 100; seed++)
      seen.add((await llm.complete(prompt, { maxTokens: 1, seed, ...endless })).tokens[0]);
    expect(seen).toEqual(new Set(likeliest.map((logit) => logits.indexOf(logit))));
  });
});

test('dispose stops a call, and frees everything', async () => {
  await withGenerator(gguf(), {}, (llm) => llm.complete(prompt, { maxTokens: 3 }));
  const before = await liveBytes();
  const llm = await loadGenerator(gguf());
  const stopped = expectFailure(llm.complete(prompt, endless), 'disposed', /disposed/);
  await llm.dispose();
  await stopped;
  expect(await liveBytes()).toBe(before);
});
