import { tensor } from 'weftnn';
import { expectClose } from '../support/compare.js';
import { model, node, tensorOf } from '../support/onnx.js';
import { loadWeft, runNative } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { expectFailure, floats, liveBytes, withModel } from './support.js';

/** Appends each token's entry of a table to a cache, and sums the cache. */
function decoder(past = floats('batch', 'past'), present = floats('batch', 'total')) {
  return model({
    nodes: [
      node('Gather', ['table', 'tokens'], 'entries'),
      node('Concat', ['past', 'entries'], 'present', { axis: 1 }),
      node('ReduceSum', ['present', 'axes'], 'sum', { keepdims: 0 }),
    ],
    inputs: { tokens: { dtype: 'int64', shape: ['batch', 'length'] }, past },
    outputs: { sum: floats('batch'), present },
    initializers: { table: tensorOf([1, 10, 100]), axes: tensorOf([1], [1], 'int64') },
  });
}
const carry = { present: 'past' };
const tokens = (...rows) => ({ tokens: tensor(rows, undefined, 'int64') });
const sums = (...values) => ({ sum: tensor(values) });
const withStream = (options, body) =>
  withModel(decoder(), {}, async (loaded) => body(await loaded.stream(options), loaded));

test("a cache starts empty, with the feeds' batch size, and grows", () =>
  withStream({ carry }, async (stream) => {
    expect(await stream.run(tokens([0, 0], [1, 2]))).toEqual(sums(2, 110));
    expect(await stream.run(tokens([1], [0]), { outputs: ['present'] })).toEqual({
      present: tensor([
        [1, 1, 10],
        [10, 100, 1],
      ]),
    });
    expect(await stream.run(tokens([0], [0]), { outputs: [] })).toEqual({});
    expect(await stream.run(tokens([0], [0]))).toEqual(sums(14, 113));
    await stream.reset();
    expect(await stream.run(tokens([2]))).toEqual(sums(100));
  }));

test("an LSTM fed step by step gives onnxruntime's result for the whole sequence", async () => {
  const random = rng(1);
  const state = floats(1, 'batch', 5);
  const bytes = model({
    nodes: [node('LSTM', ['x', 'w', 'r', '', '', 'h', 'c'], ['y', 'h_next', 'c_next'], { hidden_size: 5 })],
    inputs: { x: floats('steps', 'batch', 3), h: state, c: state },
    outputs: { y: floats('steps', 1, 'batch', 5), h_next: state, c_next: state },
    initializers: { w: random.tensor([1, 20, 3]), r: random.tensor([1, 20, 5]) },
  });
  const x = random.tensor([4, 2, 3]);
  const zeros = tensor(new Float32Array(10), [1, 2, 5]);
  const { y } = await runNative(bytes, { x, h: zeros, c: zeros });
  await withModel(bytes, {}, async (loaded) => {
    const stream = await loaded.stream({ carry: { h_next: 'h', c_next: 'c' }, initial: { h: zeros, c: zeros } });
    for (let step = 0; step < 4; step++) {
      const results = await stream.run({ x: tensor(x.data.subarray(6 * step, 6 * step + 6), [1, 2, 3]) });
      expectClose(results, { y: tensor(y.data.subarray(10 * step, 10 * step + 10), [1, 1, 2, 5]) });
    }
  });
});

test('a state that is updated in place starts as zeros, and never overwrites its initial value', () => {
  const bytes = model({
    nodes: [node('Add', ['s', 'x'], 'next')],
    inputs: { x: floats(2), s: floats(2) },
    outputs: ['next'],
  });
  return withModel(bytes, {}, async (loaded) => {
    const step = async (stream) => (await stream.run({ x: tensor([1, 2]) }, { outputs: ['next'] })).next;
    expect(await step(await loaded.stream({ carry: { next: 's' } }))).toEqual(tensor([1, 2]));
    const s = tensor([10, 20]);
    const stream = await loaded.stream({ carry: { next: 's' }, initial: { s } });
    s.data.fill(0);
    expect([await step(stream), await step(stream)]).toEqual([tensor([11, 22]), tensor([12, 24])]);
    await stream.reset();
    expect(await step(stream)).toEqual(tensor([11, 22]));
  });
});

test('feeding a carried input replaces the state', () =>
  withStream({ carry }, async (stream) => {
    await stream.run(tokens([2]));
    expect(await stream.run({ ...tokens([0]), past: tensor([[5]]) })).toEqual(sums(6));
    expect(await stream.run(tokens([0]))).toEqual(sums(7));
  }));

test('a run that fails or is aborted leaves the state as it was', () =>
  withStream({ carry }, async (stream) => {
    await stream.run(tokens([1]));
    await expectFailure(stream.run(tokens([3])), 'operator-failed', /Gather/);
    await expectFailure(stream.run(tokens([0], [0])), 'operator-failed', /Concat/);
    await expectFailure(stream.run({}), 'invalid-input', /missing input "tokens"/);
    await expect(stream.run(tokens([2]), { signal: AbortSignal.abort('no') })).rejects.toBe('no');
    expect(await stream.run(tokens([0]))).toEqual(sums(11));
  }));

test('a run whose signal aborts either rejects or advances the state, never both', () =>
  withStream({ carry }, async (stream) => {
    const controller = new AbortController();
    const run = stream.run(tokens([1]), { signal: controller.signal });
    controller.abort();
    const counted = await run.then(
      () => 10,
      () => 0,
    );
    expect(await stream.run(tokens([0]))).toEqual(sums(counted + 1));
  }));

test('calls take effect in order, and streams are independent', () =>
  withStream({ carry }, async (first, loaded) => {
    const second = await loaded.stream({ carry });
    const { signal } = new AbortController();
    const calls = [
      first.run(tokens([0]), { signal }),
      second.run(tokens([2])),
      first.run(tokens([1])),
      first.reset(),
      first.run(tokens([0])),
    ];
    expect(await Promise.all(calls)).toEqual([sums(1), sums(100), sums(11), undefined, sums(1)]);
  }));

test.each([
  ['an axis that does not grow', floats('batch', 'width'), floats('batch', 'width')],
  ['an axis without a name', floats('batch', null), floats('batch', null)],
  ['no shape', { dtype: 'float32' }, { dtype: 'float32' }],
])('a first state with %s is not guessed', (_, past, present) =>
  withModel(decoder(past, present), {}, async (loaded) => {
    await expectFailure((await loaded.stream({ carry })).run(tokens([0])), 'invalid-input', /"past".*initial/);
  }),
);

test.each([
  [undefined, /options is undefined/],
  [{}, /carry is undefined/],
  [{ carry: { nothing: 'past' } }, /no output "nothing"/],
  [{ carry: { present: 'nothing' } }, /no input "nothing"/],
  [{ carry: { present: 'past', sum: 'past' } }, /two outputs go to "past"/],
  [{ carry: { past: 'present' } }, /"present" is an output/],
  [{ carry, initial: tokens([0]) }, /"tokens" is not a carried input/],
  [{ carry, initial: { past: tensor([1]) } }, /"past" is float32 \[1\]: expected/],
])('bad options are refused (%#)', (options, message) => expectFailure(withStream(options), 'invalid-input', message));

test('the state is freed with its stream, or with its model', async () => {
  const before = await liveBytes();
  const loaded = await loadWeft(decoder());
  const weights = await liveBytes();
  const [first, second] = [await loaded.stream({ carry }), await loaded.stream({ carry })];
  await first.run(tokens([0, 2, 1]));
  expect(await liveBytes()).toBeGreaterThan(weights);
  await first.dispose();
  expect(await liveBytes()).toBe(weights);
  await expectFailure(first.run(tokens([0])), 'disposed', /stream was disposed/);
  await second.run(tokens([0]));
  await loaded.dispose();
  await expectFailure(second.reset(), 'disposed', /stream was disposed/);
  expect(await liveBytes()).toBe(before);
});
