import { jest } from '@jest/globals';
import { memory, tensor } from 'weftnn';
import { graph, node, model as onnxModel } from '../support/onnx.js';
import { loadWeft } from '../support/oracle.js';

const COUNT = 100_000;
const HOSTILE = 'last\u001b[2J\n\u009b\u202e';
const sum = (rows, key) => rows.reduce((total, row) => total + row[key], 0);
const feedsOf = (trips) => ({ x: tensor(new Float32Array(COUNT)), trips: tensor(BigInt(trips)) });
const feeds = feedsOf(3);

// Neg, then a loop of Sin and Concat that doubles the length each time, then Neg.
const body = graph({
  inputs: { i: { dtype: 'int64', shape: [] }, go: { dtype: 'bool', shape: [] }, v: { dtype: 'float32' } },
  nodes: [
    node('Sin', ['v'], ['s'], {}, { name: 'sine' }),
    node('Concat', ['s', 's'], ['w'], { axis: 0 }, { name: 'twice' }),
  ],
  outputs: ['go', 'w'],
});
const bytes = onnxModel({
  inputs: { x: { dtype: 'float32', shape: ['n'] }, trips: { dtype: 'int64', shape: [] } },
  nodes: [
    node('Neg', ['x'], ['a'], {}, { name: 'first' }),
    node('Loop', ['trips', '', 'a'], ['b'], { body }, { name: 'loop' }),
    node('Neg', ['b'], ['y'], {}, { name: HOSTILE }),
  ],
  outputs: ['y'],
});

let model;
beforeAll(async () => {
  model = await loadWeft(bytes, { optimize: false });
});

test('every call is counted once, in subgraphs too', async () => {
  const onProgress = jest.fn();
  const profile = await model.profile(feeds, { runs: 2, warmup: 1, sort: 'name', onProgress });
  expect(onProgress.mock.calls.map(([{ done, total }]) => `${done}/${total}`)).toEqual(['1/3', '2/3', '3/3']);
  expect(profile.operators.map(({ op, calls }) => `${calls} ${op}`)).toEqual(['3 Concat', '1 Loop', '2 Neg', '3 Sin']);
  expect(profile.nodes.map(({ name }) => name)).toEqual(['first', HOSTILE, 'loop', 'loop > sine', 'loop > twice']);
  expect(profile.runMs).toHaveLength(2);
  for (const rows of [profile.operators, profile.nodes]) {
    expect(sum(rows, 'ms')).toBeCloseTo(profile.ms, 6);
    expect(sum(rows, 'share')).toBeCloseTo(1, 6);
    expect([sum(rows, 'allocations'), sum(rows, 'poolHits')]).toEqual([profile.allocations, profile.poolHits]);
  }
  const loop = profile.calls.find(({ op }) => op === 'Loop');
  const inner = profile.calls.filter(({ parents }) => parents[0] === 'loop');
  expect(loop.ms + sum(inner, 'ms')).toBeCloseTo(loop.totalMs, 6);
});

test("memory is the run's own, and the engine's peak survives", async () => {
  await model.run(feedsOf(5));
  const { peakBytes } = await memory();
  const profile = await model.profile(feeds);
  // The last Concat holds four times the input, and makes eight times.
  expect(profile.peakBytes).toBeGreaterThanOrEqual(12 * 4 * COUNT);
  expect(profile.peakBytes).toBeLessThan(20 * 4 * COUNT);
  expect(profile.nodes.find(({ name }) => name === 'first').peakBytes).toBeLessThan(3 * 4 * COUNT);
  expect([profile.allocations, profile.poolHits >= 3]).toEqual([0, true]);
  expect((await memory()).peakBytes).toBe(peakBytes);
});

test.each([['sIn'], [/^Sin$/g], [({ name }) => name === 'sine']])(
  'rows are split by shape and filtered by %s',
  async (filter) => {
    const { operators } = await model.profile(feeds, { filter, byShape: true, sort: 'order', runs: 1 });
    expect(operators.map(({ op, inputs }) => `${op} ${inputs}`)).toEqual(
      [1, 2, 4].map((n) => `Sin float32[${n * COUNT}]`),
    );
  },
);

test.each([
  ['time', 'ms'],
  ['calls', 'calls'],
  ['bytes', 'peakBytes'],
])('rows are sorted by %s', async (sort, key) => {
  const figures = (await model.profile(feeds, { sort, runs: 1, warmup: 0 })).nodes.map((row) => row[key]);
  expect(figures).toEqual(figures.toSorted((a, b) => b - a));
});

test('the table spells out control characters, and the trace nests subgraphs', async () => {
  const profile = await model.profile(feeds, { runs: 1 });
  const table = profile.table({ by: 'node' });
  expect(table).toContain('last\\u001b[2J\\u000a\\u009b\\u202e');
  expect(table).toMatch(/^[ -~\n]+$/);
  expect(profile.table({ limit: 1 })).toContain('and 3 more');
  const spans = JSON.parse(JSON.stringify(profile.chromeTrace())).traceEvents.filter(({ ph }) => ph === 'X');
  expect(spans.map(({ name }) => name).join(' ')).toBe('Neg Loop Sin Concat Sin Concat Sin Concat Neg');
  expect(spans[7].ts + spans[7].dur).toBeLessThanOrEqual(spans[1].ts + spans[1].dur + 1e-6);
});

test('the feeds may be reused at once', async () => {
  const own = feedsOf(1);
  const profiling = model.profile(own);
  own.trips.data[0] = 2n;
  expect((await profiling).calls).toHaveLength(5);
});

test.each([
  [{ runs: 0 }, /runs is 0/],
  [{ warmup: -1 }, /warmup is -1/],
  [{ sort: 'toString' }, /sort is "toString"/],
  [{ filter: 3 }, /filter is 3/],
  [{ signal: AbortSignal.abort(new Error('enough')) }, /enough/],
])('%j is refused', async (options, message) => {
  await expect(model.profile(feeds, options)).rejects.toThrow(message);
});

test('verbose reports each operator with its shapes', async () => {
  const calls = [];
  const { y } = model.runSync(feedsOf(1), { verbose: (call) => calls.push(call) });
  const floats = (length) => ({ dtype: 'float32', shape: [length] });
  expect(y.shape).toEqual([2 * COUNT]);
  expect(calls.map(({ op }) => op)).toEqual(['Neg', 'Sin', 'Concat', 'Loop', 'Neg']);
  expect(calls[2]).toMatchObject({
    parents: ['loop'],
    inputs: [floats(COUNT), floats(COUNT)],
    outputs: [floats(2 * COUNT)],
  });
  expect(calls[3].inputs[1]).toBeNull();

  const log = jest.spyOn(console, 'error').mockImplementation(() => {});
  await model.run(feedsOf(0), { verbose: true });
  const lines = log.mock.calls.map(([line]) => line);
  log.mockRestore();
  expect(lines[0]).toMatch(/\d ms {2}Neg "first" {2}\(float32\[100000\]\) -> float32\[100000\]$/);
  expect(lines.join('')).toMatch(/^[ -~]+$/);
});

test('a callback that throws ends the run with its error, and one may use the model', async () => {
  const { liveBytes } = await memory();
  const error = new Error('stop');
  const verbose = ({ op }) => {
    expect(model.runSync(feedsOf(0)).y.shape).toEqual([COUNT]);
    if (op === 'Concat') throw error;
  };
  await expect(model.run(feeds, { verbose })).rejects.toBe(error);
  await expect(model.run(feeds, { verbose: 'yes' })).rejects.toThrow(/verbose is "yes"/);
  expect((await memory()).liveBytes).toBe(liveBytes);
  expect((await model.run(feeds)).y.shape).toEqual([8 * COUNT]);
});
