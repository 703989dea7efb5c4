// A WebAssembly heap that is really full. tests/cpp/allocation_test.cpp fails each allocation of the core in turn; this
// adds the bindings and the TypeScript.
import { tensor } from 'weftnn';
import { affine, affineFeeds, affineResults, echo, expectFailure, liveBytes, withModel } from '../api/support.js';
import { MODELS } from '../hosts/models.js';
import { build, op } from '../passes/expressions.js';
import { loadWeft, runWeft } from '../support/weft.js';
import { fill, MIB, startEngine } from './heap.js';

const CELL = 64;
const ONE = { threads: 1 };
let heap;
beforeAll(async () => {
  heap = await startEngine(8 * MIB);
});

async function whenFull(action) {
  const blocks = fill(heap, MIB);
  try {
    return await action();
  } finally {
    blocks.forEach(heap.free);
  }
}

function freeBytes() {
  const cells = fill(heap, CELL, CELL);
  cells.forEach(heap.free);
  return cells.length * CELL;
}

/** Tries `action` with no room, then with a little more each time, and returns its first result. */
async function withLeastRoom(action) {
  const cells = Array.from({ length: 8192 }, () => heap.malloc(CELL)).sort((a, b) => a - b);
  try {
    return await whenFull(async () => {
      for (let failures = 0; ; failures++) {
        try {
          const result = await action();
          expect(failures).toBeGreaterThan(0);
          return result;
        } catch (error) {
          if (error.code !== 'out-of-memory' || !/out of memory/.test(error.message) || cells.length === 0) throw error;
        }
        cells.splice(-1 - (failures >> 5)).forEach(heap.free);
      }
    });
  } finally {
    cells.forEach(heap.free);
  }
}

const counted = { steps: tensor(3n), total: tensor(1) };
const words = tensor(['a'.repeat(3000), 'b']);
const onModel = (bytes, action) => () => withModel(bytes, ONE, (loaded) => withLeastRoom(async () => action(loaded)));

test.each([
  ['a load and a run', () => withLeastRoom(() => runWeft(affine, affineFeeds, ONE)), affineResults],
  ['a loop', onModel(MODELS.count, async (loaded) => (await loaded.run(counted)).y), tensor(4)],
  [
    'a run that can be aborted, and is watched',
    onModel(affine, (loaded) => loaded.run(affineFeeds, { signal: new AbortController().signal, verbose() {} })),
    affineResults,
  ],
  ['strings', onModel(echo({ dtype: 'string' }), (loaded) => loaded.run({ x: words })), { y: words }],
  ['a plan', onModel(affine, async (loaded) => (await loaded.plan()).length), 1],
  [
    'a stream',
    onModel(MODELS.count, async (loaded) => {
      const stream = await loaded.stream({ carry: { next: 'total' }, initial: { total: counted.total } });
      return (await stream.run({ steps: counted.steps }).finally(() => stream.dispose())).y;
    }),
    tensor(4),
  ],
  ...['weft', 'onnx', 'json'].map((format) => [
    `saving and loading as ${format}`,
    onModel(affine, async (loaded) => runWeft(await loaded.save({ format }), affineFeeds, ONE)),
    affineResults,
  ]),
  [
    'an edit',
    onModel(affine, async (loaded) => {
      const graph = await loaded.graph();
      try {
        graph.setConstant('b', tensor([0, 0, 0]));
        return await runWeft(graph, affineFeeds, ONE);
      } finally {
        graph.dispose();
      }
    }),
    { y: tensor([[9, 12, 15]]) },
  ],
])('with any room, %s is right or runs out of memory, and frees what it took', async (_, sweep, expected) => {
  expect(await sweep()).toEqual(expected);
  // The first sweep also made the tables that an engine keeps.
  const room = freeBytes();
  expect(await sweep()).toEqual(expected);
  expect(await liveBytes()).toBe(0);
  // The last error's message stays.
  expect(room - freeBytes()).toBeLessThanOrEqual(8 * CELL);
});

test('a string that does not fit harms no other model', () =>
  withModel(affine, ONE, async (other) => {
    const x = tensor(['x'.repeat(7 * MIB)]);
    await expectFailure(runWeft(echo({ dtype: 'string' }), { x }, ONE), 'out-of-memory', /out of memory/);
    expect(await other.run(affineFeeds)).toEqual(affineResults);
  }));

test('threads whose stacks do not fit are not started', async () => {
  await whenFull(() => expectFailure(loadWeft(affine, { threads: 32 }), 'out-of-memory', /out of memory/));
  expect(await runWeft(affine, affineFeeds, ONE)).toEqual(affineResults);
});

test('a tensor that does not fit names its node, and a smaller one then runs', () => {
  const { bytes } = build(op.ReduceMax(op.Expand(1, 'size')), { size: { dtype: 'int64', shape: [1] } });
  return withModel(bytes, ONE, async (loaded) => {
    const before = await liveBytes();
    const run = (count) => loaded.run({ size: tensor([BigInt(count)]) });
    await expectFailure(run(2 * MIB), 'out-of-memory', /\(Expand\).*cannot allocate 8388608 bytes/);
    expect(await liveBytes()).toBe(before);
    expect(Object.values(await run(MIB))).toEqual([tensor([1])]);
  });
});
