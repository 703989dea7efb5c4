// A stream's key-value cache grows in place. onnxruntime, fed its cache by hand, says what each step should give.
import { expectClose, expectCloseToScale } from '../support/compare.js';
import { graph, model, node, tensorOf, valuesOf } from '../support/onnx.js';
import { loadNative } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { expectFailure, peakOf, withModel } from './support.js';

const [BATCH, HEADS, SIZE] = [2, 2, 8];
const carry = { k_all: 'k_past', v_all: 'v_past' };
const ints = (values, shape, dtype = 'int64') => tensorOf(values, shape, dtype);
const microsoft = { domain: 'com.microsoft' };

const split = (name) => [
  node('Reshape', [name, 'heads'], `${name}_split`),
  node('Transpose', `${name}_split`, `${name}_new`, { perm: [0, 2, 1, 3] }),
];
const join = (name, to = `${name}_all`) => [
  ...split(name),
  node('Concat', [`${name}_past`, `${name}_new`], to, { axis: -2 }),
];
const attend = (k, v, y) => [
  ...split('q'),
  node('Transpose', k, 'keys', { perm: [0, 1, 3, 2] }),
  node('MatMul', ['q_new', 'keys'], 'scores'),
  node('Softmax', 'scores', 'weights'),
  node('MatMul', ['weights', v], y),
];
const unknown = { dtype: 'float32' };
const branch = (nodes, [y, k, v]) => graph({ nodes, outputs: { [y]: unknown, [k]: unknown, [v]: unknown } });
const OUTPUTS = ['y', 'k_all', 'v_all'];

const IN_PLACE = {
  'Concat and a fused attention': [...join('k'), ...join('v'), ...attend('k_all', 'v_all', 'y')],
  'a branch of If': [
    node('Shape', 'k_past', 'length', { start: 2, end: 3 }),
    node('GreaterOrEqual', ['length', 'zero'], 'always'),
    node('If', 'always', OUTPUTS, {
      then_branch: branch([...join('k', 'k1'), ...join('v', 'v1'), ...attend('k1', 'v1', 'y1')], ['y1', 'k1', 'v1']),
      else_branch: branch(
        ['y2', 'k2', 'v2'].map((name) => node('Neg', 'k_past', name)),
        ['y2', 'k2', 'v2'],
      ),
    }),
  ],
  Attention: [
    node('Attention', ['q', 'k', 'v', '', 'k_past', 'v_past'], OUTPUTS, { q_num_heads: HEADS, kv_num_heads: HEADS }),
  ],
  MultiHeadAttention: [
    node(
      'MultiHeadAttention',
      ['q', 'k', 'v', '', '', '', 'k_past', 'v_past'],
      OUTPUTS,
      { num_heads: HEADS },
      microsoft,
    ),
  ],
  GroupQueryAttention: [
    node(
      'GroupQueryAttention',
      ['q', 'k', 'v', 'k_past', 'v_past', 'last', 'total'],
      OUTPUTS,
      { num_heads: HEADS, kv_num_heads: HEADS },
      microsoft,
    ),
  ],
};
const FORMS = {
  ...IN_PLACE,
  'operators that need a dense tensor': [
    ...join('k'),
    ...join('v'),
    node('Mul', ['k_all', 'v_all'], 'product'),
    node('Relu', 'product', 'y'),
  ],
  'two appends to one past': [
    ...join('k'),
    ...join('v'),
    node('Concat', ['k_past', 'v_new', 'k_new'], 'other', { axis: 2 }),
    node('Concat', ['other', 'other'], 'y', { axis: 3 }),
  ],
};

function decoder(nodes, dtype = 'float32') {
  const tokens = { dtype, shape: [BATCH, 'tokens', HEADS * SIZE] };
  const cache = (length) => ({ dtype, shape: [BATCH, HEADS, length, SIZE] });
  return model({
    opset: 23,
    // The last node fails, after the cache has grown, if `pick` is out of range.
    nodes: [...nodes, node('Gather', ['y', 'pick'], 'picked')],
    inputs: {
      ...{ q: tokens, k: tokens, v: tokens, k_past: cache('past'), v_past: cache('past') },
      ...{ last: { dtype: 'int32', shape: [BATCH] }, total: { dtype: 'int32', shape: [] } },
      pick: { dtype: 'int64', shape: [] },
    },
    outputs: { y: { dtype }, picked: { dtype }, k_all: cache('all'), v_all: cache('all') },
    initializers: { heads: ints([0, 0, HEADS, SIZE], [4]), zero: ints([0], [1]) },
  });
}

function feedsAfter(random, past, count, dtype) {
  const [q, k, v] = [0, 1, 2].map(() => random.tensor([BATCH, count, HEADS * SIZE], dtype));
  const total = past + count;
  return {
    q,
    k,
    v,
    last: ints(Array(BATCH).fill(total - 1), [BATCH], 'int32'),
    total: ints([total], [], 'int32'),
    pick: ints([0], []),
  };
}

describe.each(Object.keys(FORMS))('%s', (form) => {
  test.each([true, false])(
    'agrees with onnxruntime through failures, reads and resets (optimize %s)',
    async (optimize) => {
      const random = rng(3);
      const bytes = decoder(FORMS[form]);
      const oracle = await loadNative(bytes);
      await withModel(bytes, { optimize }, async (loaded) => {
        const stream = await loaded.stream({ carry });
        const empty = random.tensor([BATCH, HEADS, 0, SIZE]);
        let state = { k_past: empty, v_past: empty };
        for (let step = 0; step < 60; step++) {
          let replaced = {};
          if (step === 30)
            replaced = state = {
              k_past: random.tensor([BATCH, HEADS, 70, SIZE]),
              v_past: random.tensor([BATCH, HEADS, 70, SIZE]),
            };
          if (step === 50) {
            await stream.reset();
            state = { k_past: empty, v_past: empty };
          }
          const past = state.k_past.shape[2];
          // onnxruntime's GroupQueryAttention takes several tokens for a batch only at first.
          const count = past === 0 ? 20 : form === 'GroupQueryAttention' ? 1 : random.pick([1, 1, 1, 2, 9]);
          if (step % 7 === 6) {
            const doomed = { ...feedsAfter(random, past, count), pick: ints([99], []) };
            await expectFailure(stream.run(doomed), 'operator-failed', /Gather/);
          }
          const feeds = feedsAfter(random, past, count);
          const expected = await oracle.run({ ...feeds, ...state });
          const outputs = step % 5 === 4 ? OUTPUTS : ['y'];
          const actual = await stream.run({ ...feeds, ...replaced }, { outputs });
          for (const name of outputs) expectClose({ [name]: actual[name] }, { [name]: expected[name] });
          state = { k_past: expected.k_all, v_past: expected.v_all };
        }
      });
      await oracle.dispose();
    },
  );

  test('agrees with onnxruntime through forks and truncations', async () => {
    const random = rng(5);
    const bytes = decoder(FORMS[form]);
    const oracle = await loadNative(bytes);
    const empty = random.tensor([BATCH, HEADS, 0, SIZE]);
    await withModel(bytes, {}, async (loaded) => {
      // Each has the state that it should have had after every token so far.
      const lines = [{ stream: await loaded.stream({ carry }), states: [{ k_past: empty, v_past: empty }] }];
      for (let step = 0; step < 120; step++) {
        const { stream, states } = random.pick(lines);
        if (step % 25 === 24) lines.push({ stream: await stream.fork(), states: [...states] });
        if (step % 7 === 6) {
          states.length = random.int(Math.max(states.length - 4, 1), states.length);
          await stream.truncate(states.length - 1);
        }
        const feeds = feedsAfter(random, states.length - 1, 1);
        const { y, k_all, v_all } = await oracle.run({ ...feeds, ...states.at(-1) });
        expectClose((await stream.run(feeds)).y, y);
        states.push({ k_past: k_all, v_past: v_all });
      }
      for (const { stream, states } of lines) {
        await expectFailure(stream.truncate(states.length), 'invalid-input', /has the length/);
        expectClose(await stream.state(), states.at(-1));
      }
    });
    await oracle.dispose();
  });
});

const HALF_FORMS = Object.keys(IN_PLACE).filter((form) => form !== 'a branch of If');

test.each(HALF_FORMS)('%s in float16 agrees with onnxruntime in float32', async (form) => {
  const random = rng(6);
  const widened = (x) => (x.dtype === 'float16' ? tensorOf([...valuesOf(x)], x.shape) : x);
  const oracle = await loadNative(decoder(IN_PLACE[form]));
  await withModel(decoder(IN_PLACE[form], 'float16'), {}, async (loaded) => {
    const stream = await loaded.stream({ carry });
    let [k_past, v_past] = Array(2).fill(random.tensor([BATCH, HEADS, 0, SIZE]));
    for (const count of [20, ...Array(20).fill(1)]) {
      const feeds = feedsAfter(random, k_past.shape[2], count, 'float16');
      const wide = Object.fromEntries(Object.entries(feeds).map(([name, x]) => [name, widened(x)]));
      const expected = await oracle.run({ ...wide, k_past, v_past });
      expectCloseToScale(widened((await stream.run(feeds)).y), expected.y, 1e-3);
      [k_past, v_past] = [expected.k_all, expected.v_all];
    }
  });
  await oracle.dispose();
});

test.each([...Object.keys(IN_PLACE).map((form) => [form, 'float32']), ...HALF_FORMS.map((form) => [form, 'float16'])])(
  '%s in %s takes no memory for a second cache',
  (form, dtype) =>
    withModel(decoder(IN_PLACE[form], dtype), { threads: 1 }, async (loaded) => {
      const random = rng(4);
      const first = random.tensor([BATCH, HEADS, 2000, SIZE], dtype);
      const stream = await loaded.stream({ carry, initial: { k_past: first, v_past: first } });
      const peaks = [];
      for (let past = 2000; past < 2010; past++) {
        peaks.push(await peakOf(() => stream.run(feedsAfter(random, past, 1, dtype))));
      }
      expect(peaks[0]).toBeGreaterThan(2 * first.data.byteLength);
      expect(Math.max(...peaks.slice(3))).toBeLessThan(first.data.byteLength / 2);
    }),
);
