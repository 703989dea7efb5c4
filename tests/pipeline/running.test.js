// Stages in a worker each, in Node.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { configure } from 'weftnn';
import { pipeline, split } from 'weftnn/pipeline';
import { attempt, root } from '../../scripts/process.mjs';
import { expectFailure, floats, liveBytes } from '../api/support.js';
import { expectClose } from '../support/compare.js';
import { loadNative } from '../support/native.js';
import { graph, model, node, tensorOf } from '../support/onnx.js';
import { disposeAll, LAYER_PLAN, layerFeeds, layers, namesOf, planOf, WEIGHT_BYTES } from './stage-models.js';

const oracle = await loadNative(layers);
const expectRight = async (results, seed) =>
  expectClose(results, await oracle.run(layerFeeds(seed)), { rtol: 1e-4, atol: 1e-5 });

const folder = mkdtempSync(join(tmpdir(), 'weftnn-'));
afterAll(() => rmSync(folder, { recursive: true }));

/** Its second stage adds 1 to |x| as many times as `count` says. */
const count = { dtype: 'int64', shape: [] };
const flag = { dtype: 'bool', shape: [] };
const body = graph({
  nodes: [node('Add', ['sum', 'one'], 'next'), node('Identity', 'go', 'again')],
  inputs: { i: count, go: flag, sum: floats(1) },
  outputs: { again: flag, next: floats(1) },
  initializers: { one: tensorOf([1]) },
});
const counter = model({
  nodes: [node('Abs', 'x', 'start'), node('Loop', ['count', '', 'start'], 'y', { body })],
  inputs: { x: floats(1), count },
  outputs: { y: floats(1) },
});
const counting = (times) => ({ x: tensorOf([-1]), count: tensorOf([times], [], 'int64') });
const ENDLESS = counting(2 ** 50);
const counterStages = await split(counter, planOf(['start'], ['y']));
const pause = () => new Promise((resolve) => setTimeout(resolve, 30));

describe('three stages', () => {
  let running;
  let before;
  beforeAll(async () => {
    before = await liveBytes();
    const stages = await split(layers, LAYER_PLAN);
    running = await pipeline(stages, { depth: 1 });
    await disposeAll(stages);
  });

  test('have the ports of the whole model, and count in memory()', async () => {
    expect([namesOf(running.inputs), namesOf(running.outputs), running.capacity]).toEqual([
      ['x', 'rows'],
      ['early', 'y'],
      3,
    ]);
    expect(await liveBytes()).toBeGreaterThanOrEqual(before + 3 * WEIGHT_BYTES);
  });

  test('give its results for more runs than there is room for, from feeds that are reused', async () => {
    const feeds = layerFeeds(0);
    const runs = Array.from({ length: 10 }, (_, seed) => {
      feeds.x.data.set(layerFeeds(seed).x.data);
      return running.run(feeds);
    });
    for (const [seed, results] of (await Promise.all(runs)).entries()) await expectRight(results, seed);
  });

  test('take feeds no faster than results are read, and close the source', async () => {
    let taken = 0;
    let closed = false;
    function* endless() {
      try {
        while (true) yield layerFeeds(taken++);
      } finally {
        closed = true;
      }
    }
    let read = 0;
    for await (const results of running.map(endless())) {
      await expectRight(results, read);
      await pause();
      expect(taken).toBe(read + running.capacity);
      if (++read === 4) break;
    }
    await pause();
    expect(closed).toBe(true);
  });

  test('give a result while the source waits for it, and then the error of the source', async () => {
    const answered = Promise.withResolvers();
    async function* dialogue() {
      yield layerFeeds(5);
      await answered.promise;
      throw new Error('no more');
    }
    const results = running.map(dialogue());
    await expectRight((await results.next()).value, 5);
    answered.resolve();
    await expect(results.next()).rejects.toThrow('no more');
  });

  test('name the stage and the node that fail, and go on with the next item', async () => {
    const runs = [layerFeeds(1, 99), { ...layerFeeds(1), x: tensorOf([1]) }, layerFeeds(2)].map((f) => running.run(f));
    await Promise.allSettled(runs);
    expect(await expectFailure(runs[0], 'operator-failed', /stage 2: .*Gather.*99/)).toMatchObject({
      stage: 2,
      node: 'y',
    });
    expect((await expectFailure(runs[1], 'invalid-input', /stage 0: input "x" is float32 \[1\]/)).stage).toBe(0);
    await expectRight(await runs[2], 2);
    await expectFailure(running.run({ x: layerFeeds(1).x }), 'invalid-input', /stage 2: missing input "rows"/);
    await expectFailure(running.run({ z: tensorOf([1]) }), 'invalid-input', /no input "z": its inputs are "x", "rows"/);
    await expectFailure(running.map(7).next(), 'invalid-input', /feeds is 7/);
  });

  test('finish what has started when they are disposed', async () => {
    const last = running.run(layerFeeds(3));
    await running.dispose();
    await expectRight(await last, 3);
    await expectFailure(running.run(layerFeeds(3)), 'disposed', /the pipeline was disposed/);
    expect(await liveBytes()).toBe(before);
  });
});

test('saved stages remember their replicas, whose results stay in order', async () => {
  const stages = await split(counter, { stages: [{ nodes: ['start'] }, { nodes: ['y'], replicas: 2 }] });
  const paths = stages.map((_, i) => join(folder, `${i}.${i === 0 ? 'weft' : 'onnx'}`));
  for (const [i, stage] of stages.entries()) await stage.save({ to: paths[i] });
  await disposeAll(stages);
  const running = await pipeline(paths, { outputs: ['y', 'start'] });
  expect(running.capacity).toBe(6);
  const settled = [];
  const counts = [50_000, 1, 2, 3, 20_000, 4, 5];
  await Promise.all(counts.map(async (n) => settled.push(await running.run(counting(n)))));
  expect(settled).toEqual(counts.map((n) => ({ y: tensorOf([n + 1]), start: tensorOf([1]) })));
  await running.dispose();
  await expectFailure(
    pipeline([paths[0], paths[0]]),
    'invalid-input',
    /stage 1 is stage 0 of its model, but follows stage 0/,
  );
});

test('an abort stops a run that computes or waits, and later the whole pipeline', async () => {
  const [one, all] = [new AbortController(), new AbortController()];
  const running = await pipeline(counterStages, { depth: 1, signal: all.signal });
  const aborted = Promise.allSettled([1, 2, 3].map(() => running.run(ENDLESS, { signal: one.signal })));
  const next = running.run(counting(2));
  await pause();
  one.abort('enough');
  expect(await aborted).toEqual(Array(3).fill({ status: 'rejected', reason: 'enough' }));
  expect(await next).toEqual({ y: tensorOf([3]) });

  const stuck = Promise.allSettled([1, 2, 3].map(() => running.run(ENDLESS)));
  await pause();
  all.abort('all over');
  expect(await stuck).toEqual(Array(3).fill({ status: 'rejected', reason: 'all over' }));
  await expect(running.run(counting(1))).rejects.toBe('all over');
  await running.dispose();
});

test('the death of a worker fails every run, by the name of its stage', async () => {
  const script = join(folder, 'mortal.mjs');
  writeFileSync(
    script,
    `import { parentPort } from 'node:worker_threads';
    import '${pathToFileURL(join(root, 'dist', 'entries', 'node-worker.js'))}';
    parentPort.on('message', ({ args }) => args?.[1]?.x?.data[0] === 13 && process.exit(3));`,
  );
  configure({ workerUrl: pathToFileURL(script) });
  const running = await pipeline(counterStages, { depth: 1 }).finally(() => configure({ workerUrl: undefined }));
  const runs = [13, 1, 2].map((x) => running.run({ ...counting(1), x: tensorOf([x]) }));
  await Promise.allSettled(runs);
  for (const run of [...runs, () => running.run(counting(1))]) {
    await expectFailure(run, 'engine-failed', /stage 0: the engine's worker stopped: it exited with code 3/);
  }
  await running.dispose();
});

test.each([
  [[], {}, 'invalid-input', /stages is an Array/],
  [[counter], { depth: 1e9 }, 'invalid-input', /depth is .* to 1024/],
  [[counter], { replicas: [1e6] }, 'invalid-input', /replicas is .* to 1024/],
  [[counter], { depth: 0 }, 'invalid-input', /depth is 0/],
  [[counter], { replicas: [1, 1] }, 'invalid-input', /a count for each of 1 stages/],
  [[counter], { outputs: ['z'] }, 'invalid-input', /no stage gives "z"/],
  [[counter, join(folder, 'absent.onnx')], {}, 'io', /stage 1: cannot read/],
])('a pipeline that cannot start leaves no worker (%#)', async (stages, options, code, message) => {
  const before = await liveBytes();
  await expectFailure(pipeline(stages, options), code, message);
  expect(await liveBytes()).toBe(before);
});

test('a process waits for its results, and then exits without dispose', async () => {
  const path = join(folder, 'counter.onnx');
  writeFileSync(path, counter);
  const script = `import { tensor } from 'weftnn';
    import { pipeline, split } from 'weftnn/pipeline';
    const running = await pipeline(split(process.argv[1], { stages: [{ nodes: ['start'] }, { nodes: ['y'] }] }));
    running.run({ x: tensor([1]), count: tensor([4], [], 'int64') }).then(({ y }) => console.log(y.data[0]));`;
  const ended = await attempt(process.execPath, ['--input-type=module', '-e', script, path], {
    cwd: root,
    stdio: 'pipe',
  });
  expect(ended).toMatchObject({ status: 0, output: '5\n' });
});
