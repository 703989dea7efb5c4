// Runs that overlap, abort or outlive their model.
import { execFileSync } from 'node:child_process';
import { load, tensor } from 'weftnn';
import { graph, model, node, tensorOf } from '../support/onnx.js';
import { loadWeft } from '../support/oracle.js';
import * as sample from '../support/sample.js';
import { affine, affineFeeds, affineResults, expectFailure, floats, liveBytes, withModel } from './support.js';

/** Adds 1 to x, n times. */
const counter = model({
  nodes: [
    node('Loop', ['n', '', 'x'], 'y', {
      body: graph({
        nodes: [node('Add', ['sum', 'one'], 'next'), node('Identity', 'go', 'again')],
        inputs: { i: { dtype: 'int64', shape: [] }, go: { dtype: 'bool', shape: [] }, sum: floats() },
        outputs: ['again', 'next'],
        initializers: { one: tensorOf([1], []) },
      }),
    }),
  ],
  inputs: { n: { dtype: 'int64', shape: [] }, x: floats() },
  outputs: ['y'],
});
const count = (n, x = 0) => ({ n: tensor(BigInt(n)), x: tensor(x) });
const FOR_EVER = 2 ** 50;
const idleSignal = () => new AbortController().signal;

test('overlapping runs end in order, each with the feeds as they were at its call', () =>
  withModel(counter, {}, async (loaded) => {
    const order = [];
    const feeds = count(0);
    const runs = [100_000, 1, 2, 3].map((n, i) => {
      feeds.n.data[0] = BigInt(n);
      return loaded.run(feeds, { signal: i % 2 ? undefined : idleSignal() }).finally(() => order.push(i));
    });
    expect((await Promise.all(runs)).map(({ y }) => y.data[0])).toEqual([100_000, 1, 2, 3]);
    expect(order).toEqual([0, 1, 2, 3]);
  }));

test('a long run lets others through, aborts with its reason, and the model runs again', () =>
  withModel(counter, {}, async (loaded) => {
    const before = await liveBytes();
    const [running, waiting] = [new AbortController(), new AbortController()];
    const endless = loaded.run(count(FOR_EVER), { signal: running.signal });
    const queued = loaded.run(count(FOR_EVER), { signal: waiting.signal });
    const wrong = expectFailure(loaded.run({ ...count(1), x: tensor([1]) }), 'invalid-input', /"x"/);
    const last = loaded.run(count(2));

    waiting.abort('not this one');
    await expect(queued).rejects.toBe('not this one');
    expect(loaded.runSync(count(3, 1))).toEqual({ y: tensor(4) });
    expect(await withModel(affine, {}, (other) => other.run(affineFeeds))).toEqual(affineResults);

    setTimeout(() => running.abort(), 1);
    await expect(endless).rejects.toMatchObject({ name: 'AbortError' });
    await wrong;
    expect(await last).toEqual({ y: tensor(2) });
    expect(await liveBytes()).toBe(before);
  }));

test('a signal that has already aborted stops the run from starting', () =>
  withModel(counter, {}, async (loaded) => {
    const signal = AbortSignal.abort(new Error('too late'));
    await expect(loaded.run(count(FOR_EVER), { signal })).rejects.toThrow('too late');
    expect(() => loaded.runSync(count(FOR_EVER), { signal })).toThrow('too late');
  }));

test.each([
  [{ threads: 0 }, /threads is 0/],
  [{ outputs: 'y' }, /outputs is "y"/],
  [{ outputs: ['z'] }, /no output "z": its outputs are "y"/],
  [{ signal: 1000 }, /signal is 1000/],
  [['y'], /options is an Array/],
  [null, /options is null/],
])('the run options %j are refused', (options, message) =>
  withModel(affine, {}, async (loaded) => {
    await expectFailure(loaded.run(affineFeeds, options), 'invalid-input', message);
    await expectFailure(loaded.partialRun(affineFeeds, options), 'invalid-input', message);
  }),
);

test('any thread count gives the same bits', () =>
  withModel(sample.bytes, { threads: 1 }, async (loaded) => {
    const expected = await loaded.run(sample.feeds);
    for (const threads of [2, 3, 1]) expect(await loaded.run(sample.feeds, { threads })).toEqual(expected);
  }));

describe('dispose', () => {
  test('waits for the runs already started, and refuses later calls', async () => {
    const before = await liveBytes();
    const loaded = await loadWeft(counter);
    const runs = [loaded.run(count(100_000), { signal: idleSignal() }), loaded.run(count(1))];
    const disposal = loaded.dispose();
    for (const call of [
      () => loaded.run(count(1)),
      () => loaded.runSync(count(1)),
      () => loaded.partialRun({}),
      () => loaded.plan(),
      () => loaded.stream({ carry: {} }),
    ]) {
      await expectFailure(call, 'disposed', /the model was disposed/);
    }
    await disposal;
    expect(await liveBytes()).toBe(before);
    expect(await Promise.all(runs)).toEqual([{ y: tensor(100_000) }, { y: tensor(1) }]);
    await loaded.dispose();
  });

  test('is what `await using` calls', async () => {
    const loaded = await load(affine);
    await loaded[Symbol.asyncDispose ?? Symbol.for('Symbol.asyncDispose')]();
    await expectFailure(loaded.run(affineFeeds), 'disposed', /disposed/);
  });
});

describe('a script that never disposes exits', () => {
  const script = `
    import('weftnn').then(async ({ load, memory, tensor }) => {
      const bytes = Buffer.from('${Buffer.from(affine).toString('base64')}', 'base64');
      const once = async () => (await load(bytes, { threads: 2 })).runSync({ x: tensor([[1, 2]]) }).y.data.join();
      console.log(await once());
      while (globalThis.gc && (await memory()).liveBytes > 0) await new Promise((resolve) => setTimeout(resolve, 5, gc()));
    });`;
  const run = (...args) => execFileSync(process.execPath, args, { encoding: 'utf8', timeout: 100_000 });

  test('and its model is freed when it is collected', () => {
    expect(run('--expose-gc', '-e', script)).toBe('10,0,15\n');
  });

  test('as a module given on the command line', () => {
    expect(run('--input-type=module', '-e', script)).toBe('10,0,15\n');
  });

  test('from a worker thread', () => {
    expect(run('-e', `new (require('node:worker_threads').Worker)(${JSON.stringify(script)}, { eval: true })`)).toBe(
      '10,0,15\n',
    );
  });
});
