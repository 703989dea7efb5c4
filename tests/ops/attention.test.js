import { expectClose } from '../support/compare.js';
import { float, model, node, operatorModel, tensorOf, valuesOf } from '../support/onnx.js';
import { checkModel, checkOp, runNative, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

const random = rng(11);
const t = (...shape) => random.tensor(shape);
const ints = (values, shape, dtype = 'int32') => tensorOf(values, shape, dtype);
const cast = (x, dtype) => x && (x.dtype === 'float32' ? tensorOf([...valuesOf(x)], x.shape, dtype) : x);

async function run(op, inputs, attrs, { load, runner = runWeft, ...options } = {}) {
  const { bytes, feeds } = operatorModel(op, inputs, attrs, { opset: 24, ...options });
  return Object.values(await runner(bytes, feeds, load));
}

describe('Attention', () => {
  test.each(Array.from({ length: 24 }, (_, i) => i))('random case %d', (i) => {
    const [batch, kvHeads, group] = [random.int(1, 2), random.int(1, 2), random.pick([1, 1, 3])];
    const [queries, keys] = [random.pick([1, 2, 7, 25, 101]), random.pick([1, 5, 97, 131])];
    const [size, valueSize, past] = [random.pick([1, 5, 16]), random.pick([3, 8, 43]), random.pick([0, 3, 100])];
    const heads = (count, length, width) => (i % 2 ? t(batch, count, length, width) : t(batch, length, count * width));
    const maskShape = random.pick([[queries], [batch, 1, queries], [1, kvHeads * group, queries]]);
    const mask = random.tensor([...maskShape, past + keys], random.pick(['bool', 'float32']));
    const pasts = past ? [t(batch, kvHeads, past, size), t(batch, kvHeads, past, valueSize)] : [];
    const qkv = [heads(kvHeads * group, queries, size), heads(kvHeads, keys, size), heads(kvHeads, keys, valueSize)];
    // onnxruntime ignores is_causal for one query after a past, even with several new keys.
    const is_causal = queries === 1 && past && keys > 1 ? 0 : random.int(0, 1);
    const attrs = { is_causal, softcap: float(random.pick([0, 1.5])) };
    if (i % 2 === 0) Object.assign(attrs, { q_num_heads: kvHeads * group, kv_num_heads: kvHeads });
    return checkOp('Attention', [...qkv, i % 3 ? mask : null, ...pasts], attrs, { opset: 24, outputs: past ? 3 : 1 });
  });

  test.each([0, 1])('nonpad_kv_seqlen hides padding, whatever it holds (causal %d)', async (is_causal) => {
    const inputs = [t(2, 2, 11, 4), t(2, 1, 120, 4), t(2, 1, 120, 4), null, null, null, ints([5, 99], [2], 'int64')];
    const expected = await checkOp('Attention', inputs, { is_causal }, { opset: 24 });
    for (const cache of inputs.slice(1, 3)) cache.data.fill(Number.NaN, 5 * 4, 120 * 4);
    expectClose(await run('Attention', inputs, { is_causal }), expected);
  });

  test.each([0, 1, 2, 3])('float64 agrees with float32, with scores of mode %d', async (mode) => {
    const inputs = [t(2, 4, 9, 5), t(2, 2, 7, 5), t(2, 2, 7, 3), t(9, 10), t(2, 2, 3, 5), t(2, 2, 3, 3)];
    const attrs = { is_causal: 1, softcap: 1.5, qk_matmul_output_mode: mode };
    const narrow = await run('Attention', inputs, attrs, { outputs: 4 });
    const wide = await run(
      'Attention',
      inputs.map((x) => cast(x, 'float64')),
      attrs,
      { outputs: 4 },
    );
    expect(wide.map(({ dtype }) => dtype)).toEqual(Array(4).fill('float64'));
    expectClose(
      wide.map((x) => tensorOf([...x.data], x.shape)),
      narrow,
    );
  });

  test('the bits do not depend on the thread count', async () => {
    const inputs = [t(1, 4, 210, 16), t(1, 2, 210, 16), t(1, 2, 210, 16)];
    const on = (threads) => run('Attention', inputs, { is_causal: 1 }, { load: { threads } });
    expect(await on(3)).toEqual(await on(1));
  });

  test('a mask of one column is broadcast, and a shorter one hides the keys after it', async () => {
    const qkv = [t(1, 1, 2, 4), t(1, 1, 3, 4), t(1, 1, 3, 4)];
    const same = async (given, full) =>
      expectClose(
        await run('Attention', [...qkv, tensorOf(given, [2, given.length / 2], 'bool')]),
        await checkOp('Attention', [...qkv, tensorOf(full, [2, 3], 'bool')]),
      );
    await same([1, 0], [1, 1, 1, 0, 0, 0]);
    await same([1, 1, 0, 1], [1, 1, 0, 0, 1, 0]);
  });

  test('no keys give zeros', async () => {
    expectClose(await run('Attention', [t(1, 1, 9, 2), t(1, 1, 0, 2), t(1, 1, 0, 1)]), [
      tensorOf(Array(9).fill(0), [1, 1, 9, 1]),
    ]);
  });
});

describe('RotaryEmbedding', () => {
  const positions = (...shape) => random.tensor(shape, 'int64', { min: 0, max: 8 });
  test.each([0, 1])('interleaved %d', async (interleaved) => {
    const [cos, sin] = [t(12, 7), t(12, 7)];
    const partial = { interleaved, num_heads: 2, rotary_embedding_dim: 14 };
    await checkOp('RotaryEmbedding', [t(2, 3, 36), cos, sin, positions(2, 3)], partial);
    await checkOp('RotaryEmbedding', [t(2, 5, 3, 14), t(2, 3, 7), t(2, 3, 7)], { interleaved });
    await checkOp('com.microsoft.RotaryEmbedding', [t(2, 3, 36), positions(2, 3), cos, sin], partial);
    await checkOp('com.microsoft.RotaryEmbedding', [t(2, 3, 42), positions(1), cos, sin], { interleaved });
    await checkOp('com.microsoft.RotaryEmbedding', [t(2, 5, 3, 14), positions(2, 3), cos, sin], { interleaved });
  });
});

describe('GroupQueryAttention', () => {
  const op = 'com.microsoft.GroupQueryAttention';
  const heads = { num_heads: 4, kv_num_heads: 2 };
  const size = 16;
  function inputsFor({ lengths, tokens, total = Math.max(...lengths), past = total - tokens, packed = false }) {
    const batch = lengths.length;
    const of = (count) => t(batch, tokens, count * size);
    const qkv = packed ? [of(8), null, null] : [of(4), of(2), of(2)];
    const cache = [t(batch, 2, past, size), t(batch, 2, past, size)];
    return [...qkv, ...cache, ints(lengths.map((length) => length - 1)), ints([total], [])];
  }
  const steps = [
    { lengths: [110], tokens: 110 },
    { lengths: [7, 3], tokens: 7 },
    { lengths: [9, 4], tokens: 1 },
    { lengths: [9, 4], tokens: 1, past: 20 },
    { lengths: [230], tokens: 30 },
  ];
  const variants = [
    { packed: true, do_rotary: 1 },
    { do_rotary: 1, rotary_interleaved: 1, local_window_size: 5, scale: 0.3 },
    { softcap: 0.7, smooth_softmax: 1 },
    { causal: 0 },
  ];
  test.each(steps.flatMap((step) => variants.map((variant) => [step, variant])))(
    '%j %j',
    (step, { packed, ...attrs }) => {
      const tables = attrs.do_rotary ? [t(240, 8), t(240, 8)] : [];
      return checkOp(op, [...inputsFor({ ...step, packed }), ...tables], { ...heads, ...attrs }, { outputs: 3 });
    },
  );

  test.each(steps.slice(1))('position ids, a bias and sinks: %j', (step) => {
    const [batch, total] = [step.lengths.length, Math.max(...step.lengths)];
    const ids = random.tensor([batch, step.tokens], 'int64', { min: 0, max: 9 });
    const inputs = [...inputsFor(step), t(240, 8), t(240, 8), ids, t(batch, 1, step.tokens, total), t(4)];
    return checkOp(op, inputs, { ...heads, do_rotary: 1 }, { outputs: 3 });
  });

  test.each([1, 2])('qk_output %d', (qk_output) =>
    checkOp(op, inputsFor({ lengths: [8], tokens: 1 }), { ...heads, qk_output, local_window_size: 3 }, { outputs: 4 }),
  );

  test.each([4, 5, 9])('a sliding window cache of %d keys gives what a whole one does', async (capacity) => {
    const attrs = { ...heads, do_rotary: 1, local_window_size: 4 };
    const tables = [t(60, 8), t(60, 8)];
    let whole = [t(1, 2, 0, size), t(1, 2, 0, size)];
    let windowed = [t(1, 2, capacity, size), t(1, 2, capacity, size)];
    for (const tokens of [3, 1, 1, 1, 12, 1, 2, 1, 1, 1, 1, 1, 1, 3]) {
      const inputs = [...inputsFor({ lengths: [whole[0].shape[2] + tokens], tokens }), ...tables];
      const step = (cache, settings, runner) =>
        run(op, inputs.toSpliced(3, 2, ...cache), settings, { outputs: 3, runner });
      const [expected, actual] = [
        await step(whole, attrs, runNative),
        await step(windowed, { ...attrs, sliding_window_cache: 1 }),
      ];
      expectClose(actual[0], expected[0]);
      expect(actual[1].shape).toEqual(windowed[0].shape);
      [whole, windowed] = [expected.slice(1), actual.slice(1)];
    }
  });

  test('a cache with room is updated in place', () => {
    const [q, k, v, past, , lengths, total] = inputsFor({ lengths: [9, 4], tokens: 1, past: 20 });
    const feeds = { q, k, v, past, lengths, total };
    const nodes = [
      node('Neg', ['past'], ['keys']),
      node('Abs', ['past'], ['values']),
      node(op, ['q', 'k', 'v', 'keys', 'values', 'lengths', 'total'], ['y', 'k2', 'v2'], heads),
    ];
    return checkModel(model({ nodes, inputs: feeds, outputs: ['y', 'k2', 'v2'] }), feeds);
  });

  test('norm weights act as RMSNormalization before the rotation', async () => {
    const inputs = [...inputsFor({ lengths: [6], tokens: 3 }), t(9, 8), t(9, 8)];
    const weights = [t(size), t(size)];
    const attrs = { ...heads, do_rotary: 1 };
    const actual = await run(op, [...inputs, ...Array(5).fill(null), ...weights], attrs, { outputs: 3 });
    for (const i of [0, 1]) {
      const rows = { ...inputs[i], shape: [inputs[i].data.length / size, size] };
      const [normal] = await run('RMSNormalization', [rows, weights[i]], { epsilon: 1e-6 }, { runner: runNative });
      inputs[i] = { ...normal, shape: inputs[i].shape };
    }
    expectClose(actual, await run(op, inputs, attrs, { outputs: 3, runner: runNative }));
  });

  const valid = inputsFor({ lengths: [5], tokens: 1 });
  test.each([
    [valid.with(5, ints([5])), {}, /seqlens_k holds 5/],
    [valid.with(5, ints([7])).with(6, ints([8])), {}, /past holds 4/],
    [[...valid, t(4, 8), t(4, 8)], { do_rotary: 1 }, /position 4 is outside/],
    [valid, { num_heads: 5 }, /cannot divide/],
    [valid, { k_quant_type: 'PER_TENSOR' }, /quantised/],
    [valid, { sliding_window_cache: 1 }, /sliding_window_cache/],
  ])('refuses bad input %#', (inputs, attrs, message) =>
    expect(run(op, inputs, { ...heads, ...attrs }, { outputs: 3 })).rejects.toThrow(message),
  );
});

describe('MultiHeadAttention and com.microsoft.Attention', () => {
  const op = 'com.microsoft.MultiHeadAttention';
  const flags = (...shape) =>
    ints(
      Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => +(i % shape.at(-1) === 0 || random.bool())),
      shape,
    );
  const cases = [0, 4].flatMap((past) => [0, 1].flatMap((causal) => [0, 1, 2, 3].map((mask) => [past, causal, mask])));
  test.each(cases)('past %d, unidirectional %d, mask of rank %d', async (past, unidirectional, rank) => {
    const keys = past + 11;
    const mask = [null, ints([3, keys]), flags(2, keys), flags(2, 11, keys)][rank];
    const bias = rank % 2 ? t(1, 3, 11, keys) : null;
    const attrs = { num_heads: 3, unidirectional };
    const pasts = past ? [t(2, 3, past, 5), t(2, 3, past, 5)] : [];
    await checkOp(op, [t(2, 11, 15), t(2, 11, 15), t(2, 11, 15), t(45), mask, bias, ...pasts], attrs, { outputs: 3 });
    const inputs = [t(2, 11, 7), t(7, 45), t(45), mask, past ? t(2, 2, 3, past, 5) : null, past ? null : bias];
    await checkOp('com.microsoft.Attention', inputs, attrs, {
      outputs: past ? 2 : 1,
      constants: rank < 2 ? [1, 2] : [],
    });
  });

  test('other value sizes, start positions and fully masked sequences', async () => {
    const attrs = { num_heads: 2, qkv_hidden_sizes: [6, 6, 10], scale: 0.2, mask_filter_value: -3.4e38 };
    attrs.mask_filter_value = float(attrs.mask_filter_value);
    await checkOp('com.microsoft.Attention', [t(2, 5, 7), t(7, 22), t(22), ints([4, 0, 2, 0])], attrs);
    await checkOp(op, [t(2, 3, 8), t(2, 9, 8), t(2, 9, 6), t(22)], { num_heads: 2 });
  });

  test('keys and values that are already split into heads', () =>
    checkOp(op, [t(2, 1, 8), t(2, 2, 9, 4), t(2, 2, 9, 4), t(24)], { num_heads: 2 }));

  test('packed inputs act as separate ones', async () => {
    const [qkv, bias] = [t(2, 5, 3, 3, 4), t(36)];
    const parts = (...kept) => qkv.data.filter((_, i) => kept.includes(Math.floor(i / 4) % 3));
    const [q, k, v] = [0, 1, 2].map((part) => tensorOf([...parts(part)], [2, 5, 12]));
    const expected = await checkOp(op, [q, k, v, bias], { num_heads: 3 });
    expectClose(await run(op, [qkv, null, null, bias], { num_heads: 3 }), expected);
    expectClose(
      await run(op, [q, tensorOf([...parts(1, 2)], [2, 5, 3, 2, 4]), null, bias], { num_heads: 3 }),
      expected,
    );
  });

  test('past_sequence_length says how much of a cache is in use', async () => {
    const [x, weights, bias, past] = [t(1, 2, 4), t(4, 12), t(12), t(2, 1, 1, 6, 4)];
    const used = tensorOf([...past.data.filter((_, i) => i % 24 < 12)], [2, 1, 1, 3, 4]);
    const attrs = { num_heads: 1, unidirectional: 1 };
    const [y] = await checkOp('com.microsoft.Attention', [x, weights, bias, null, used], attrs, { outputs: 2 });
    const inputs = [x, weights, bias, null, past, null, ints([3])];
    const actual = await run(
      'com.microsoft.Attention',
      inputs,
      { ...attrs, past_present_share_buffer: 1 },
      { outputs: 2 },
    );
    expectClose(actual[0], y);
    expect(actual[1].shape).toEqual(past.shape);
  });

  test.each([
    [[t(1, 2, 4), t(1, 3, 4), t(1, 2, 4)], /do not fit/],
    [[t(1, 2, 4), t(1, 3, 4), t(1, 3, 4), null, ints([1, 1], [1, 2])], /mask \[1, 2\]/],
    [[t(1, 2, 4), t(1, 3, 4), t(1, 3, 4), null, null, t(1, 1, 3, 3)], /broadcasts/],
  ])('refuses bad input %#', (inputs, message) => expect(run(op, inputs, { num_heads: 2 })).rejects.toThrow(message));
});
