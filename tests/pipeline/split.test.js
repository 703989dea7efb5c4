import { existsSync, mkdtempSync, readdirSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { estimateCosts, pipeline, split } from 'weftnn/pipeline';
import { expectFailure, floats, liveBytes, serve } from '../api/support.js';
import { expectClose } from '../support/compare.js';
import { loadNative, runNative } from '../support/native.js';
import { graph, model, node, tensorOf } from '../support/onnx.js';
import { rng } from '../support/random.js';
import { loadWeft } from '../support/weft.js';
import {
  disposeAll,
  LAYER_PLAN,
  layerFeeds,
  layerFields,
  layers,
  namesOf,
  planOf,
  runInTurn,
  WEIGHT_BYTES,
  WIDTH,
} from './stage-models.js';

const CLOSE = { rtol: 1e-4, atol: 1e-5 };
const feeds = layerFeeds(1);
const expected = await runNative(layers, feeds);
const expectLayers = async (stages) => expectClose(await runInTurn(stages, feeds, ['early', 'y']), expected, CLOSE);

const folder = mkdtempSync(join(tmpdir(), 'weftnn-'));
afterAll(() => rmSync(folder, { recursive: true }));
function put(name, bytes) {
  writeFileSync(join(folder, name), bytes);
  return join(folder, name);
}

/** The stages give what onnxruntime gives for the whole: here, and unless told otherwise there too. Disposes of them. */
async function checkStages(stages, bytes, given, { native = true } = {}) {
  const wanted = await runNative(bytes, given);
  const runners = [stages];
  if (native) runners.push(await Promise.all(stages.map(async (s) => loadNative(await s.save({ format: 'onnx' })))));
  for (const runner of runners) {
    expectClose(await runInTurn(runner, given, Object.keys(wanted)), wanted, CLOSE);
    await disposeAll(runner);
  }
}

describe.each([false, true])('a loaded model (worker: %s)', (worker) => {
  test('gives stages that outlive it, with ports for what each reads and later ones need', async () => {
    const before = await liveBytes();
    const whole = await loadWeft(layers, { worker });
    const stages = await split(whole, LAYER_PLAN);
    await whole.dispose();
    expect(stages.map(({ inputs, outputs }) => [namesOf(inputs), namesOf(outputs)])).toEqual([
      [['x'], ['early']],
      [['early'], ['h2']],
      [['rows', 'early', 'h2'], ['y']],
    ]);
    expect(stages[2].inputs[2]).toEqual({ name: 'h2', dtype: 'float32', shape: ['batch', WIDTH] });
    await expectLayers(stages);
    const saved = await Promise.all(stages.map(async (stage) => loadWeft(await stage.save())));
    await expectLayers(saved);
    await disposeAll(saved);
    await checkStages(stages, layers, feeds);
    expect(await liveBytes()).toBe(before);
  });

  test.each([
    [planOf(['early'], ['nowhere', 'y']), /has no node or value "nowhere"/],
    [planOf(['early'], ['h2']), /no stage has "y"/],
    [planOf(['h2'], ['early', 'y']), /backwards: node "squash" \(Tanh\) in stage 0 needs "early", which stage 1 makes/],
    [planOf(['early'], ['early', 'y']), /has "early" twice/],
    [planOf(['early', 'y'], []), /stage 1 of the plan computes nothing/],
    [{ stages: [] }, /at least one stage/],
    [{ stages: [{ nodes: 'y' }] }, /stages\[0\].nodes is "y"/],
    [{ stages: [{ nodes: ['early', 'y'], replicas: 0 }] }, /replicas is 0/],
    [null, /the plan is null/],
  ])('refuses the plan %j', async (plan, message) => {
    const before = await liveBytes();
    const whole = await loadWeft(layers, { worker });
    await expectFailure(split(whole, plan), 'invalid-input', message);
    await whole.dispose();
    expect(await liveBytes()).toBe(before);
  });
});

test('a plan may name a node instead of its output', async () => {
  const stages = await split(layers, planOf(['early', 'squash'], ['y']));
  expect(namesOf(stages[0].outputs)).toEqual(['early', 'h2']);
  await checkStages(stages, layers, feeds);
});

test('a sequence, a shape and a captured value cross a cut', async () => {
  const branch = (op) => graph({ nodes: [node(op, ['item', 'doubled'], 'z')], outputs: { z: floats(null, 2) } });
  const given = { x: rng(2).tensor([3, 2]), flag: tensorOf([0], [], 'bool') };
  const bytes = model({
    nodes: [
      node('Add', ['x', 'x'], 'doubled'),
      node('Shape', 'x', 'size'),
      node('SplitToSequence', 'doubled', 'items'),
      node('SequenceAt', ['items', 'at'], 'item'),
      node('If', 'flag', 'chosen', { then_branch: branch('Add'), else_branch: branch('Mul') }),
      node('Tile', ['chosen', 'size'], 'y'),
    ],
    inputs: { ...given, x: floats('n', 2) },
    outputs: ['y'],
    initializers: { at: tensorOf([1], [], 'int64') },
  });
  const stages = await split(bytes, planOf(['items', 'size'], ['y']));
  expect(stages[1].inputs).toMatchObject([
    { name: 'flag' },
    { name: 'doubled', shape: ['n', 2] },
    { name: 'size', dtype: 'int64', shape: [2] },
    { name: 'items', kind: 'sequence', dtype: 'float32' },
  ]);
  const running = await pipeline(stages);
  expectClose(await running.run(given), await runNative(bytes, given), CLOSE);
  await running.dispose();
  await checkStages(stages, bytes, given, { native: false });
});

test('outputs that are inputs, constants or each other, and an input that nothing reads', async () => {
  const given = { x: tensorOf([1, -2]), unread: tensorOf([0]) };
  const bytes = model({
    nodes: [
      node('Identity', 'x', 'same'),
      node('Neg', 'w', 'fixed'),
      node('Abs', 'x', 'a'),
      node('Identity', 'a', 'b'),
      node('Sqrt', 'b', 'y'),
    ],
    inputs: given,
    outputs: { same: floats(2), fixed: floats(1), a: floats(2), b: floats(2), y: floats(2) },
    initializers: { w: tensorOf([5]) },
  });
  const stages = await split(bytes, planOf(['a'], ['y']));
  expect(namesOf(stages[0].inputs)).toEqual(['x', 'unread']);
  await checkStages(stages, bytes, given);
});

test('a random value is drawn once, however many stages read it', async () => {
  const nodes = [
    node('RandomUniform', [], 'noise', { shape: [4] }),
    node('Neg', 'noise', 'a'),
    node('Add', ['a', 'noise'], 'y'),
  ];
  const stages = await split(model({ nodes, outputs: ['y'] }), planOf(['a'], ['y']));
  expect((await runInTurn(stages, {}, ['y'])).y).toEqual(tensorOf([0, 0, 0, 0]));
  await disposeAll(stages);
});

test.each([1, 2, 3, 4, 5, 6, 7, 8])('random graph %i, cut at random by either cost graph', async (seed) => {
  const random = rng(seed);
  const given = { a: random.tensor([2, 64]), b: random.tensor([2, 64]) };
  const initializers = { w: random.tensor([64, 64], 'float32', { min: -0.2, max: 0.2 }), bias: random.tensor([64]) };
  const values = ['a', 'b'];
  const nodes = Array.from({ length: 24 }, (_, i) => {
    const [x, y] = [random.pick(values.slice(-3)), random.pick(values)];
    const [op, inputs] = random.pick([
      ['MatMul', [x, 'w']],
      ['MatMul', [x, 'w']],
      ['Add', [x, 'bias']],
      ['Add', [x, y]],
      ['Max', [x, y]],
      ['Tanh', [x]],
      ['Identity', [x]],
      ['Softmax', [x]],
    ]);
    values.push(`v${i}`);
    return node(op, inputs, `v${i}`);
  });
  const bytes = model({ nodes, inputs: given, outputs: ['v7', 'v22', 'v23'], initializers });
  const whole = await loadWeft(bytes);
  const { costGraph } = await whole.profile(given, { runs: 1, warmup: 0 });
  for (const { nodes: units } of [costGraph, await estimateCosts(bytes)]) {
    const stages = [[]];
    for (const { id, description } of units) {
      stages.at(-1).push(id);
      if (description !== 'Input' && id !== units.at(-1).id && random.bool()) stages.push([]);
    }
    for (const source of [whole, bytes]) await checkStages(await split(source, planOf(...stages)), bytes, given);
  }
  await whole.dispose();
});

describe('from a file', () => {
  const external = graph(layerFields);
  const data = Buffer.concat(Object.values(layerFields.initializers).map((w) => new Uint8Array(w.data.buffer)));
  external.initializer.forEach((weight, i) => {
    const entries = Object.entries({ location: 'weights.bin', offset: i * WEIGHT_BYTES });
    const externalData = entries.map(([key, value]) => ({ key, value: String(value) }));
    Object.assign(weight, { rawData: undefined, dataLocation: 1, externalData });
  });
  const weft = async () => {
    const whole = await loadWeft(layers);
    return whole.save().finally(() => whole.dispose());
  };
  const withData = () => {
    put('weights.bin', data);
    return put('external.onnx', model({ graph: external }));
  };
  const openFiles = () => (existsSync('/proc/self/fd') ? readdirSync('/proc/self/fd').length : 0);

  test.each([
    ['ONNX', () => put('inline.onnx', layers)],
    ['ONNX with external data', withData],
    ['.weft', async () => put('model.weft', await weft())],
  ])('%s keeps its weights until a stage runs, and is closed with the last stage', async (_, make) => {
    const path = await make();
    const [before, filesBefore] = [await liveBytes(), openFiles()];
    const stages = await split(path, LAYER_PLAN);
    await stages[1].save({ to: join(folder, 'stage.onnx') });
    expect((await liveBytes()) - before).toBeLessThan(WEIGHT_BYTES);
    expect(stages.map(({ parameterCount }) => parameterCount * 4)).toEqual(Array(3).fill(WEIGHT_BYTES));
    await checkStages(stages, layers, feeds);
    expect(await liveBytes()).toBe(before);
    expect(openFiles()).toBeLessThanOrEqual(filesBefore);
  });

  test('a pipeline reads the file in its workers', async () => {
    const stages = await split(withData(), LAYER_PLAN);
    const running = await pipeline(stages);
    await disposeAll(stages);
    expectClose(await running.run(feeds), expected, CLOSE);
    await running.dispose();
  });

  test('bytes may be reused at once', async () => {
    const bytes = Buffer.from(layers);
    const stages = await split(bytes, LAYER_PLAN);
    bytes.fill(0);
    await checkStages(stages, layers, feeds);
  });

  test('a URL, downloaded and then cached', async () => {
    const server = await serve({ '/m.onnx': model({ graph: external }), '/weights.bin': data });
    const url = server.url('/m.onnx');
    const cut = () => split(url, LAYER_PLAN, { cache: join(folder, 'cache'), retries: 0 });
    const downloaded = await cut().finally(() => server.close());
    for (const stages of [downloaded, await cut()]) await checkStages(stages, layers, feeds);
  });

  test('damage is found, though the weights are not loaded', async () => {
    const bytes = await weft();
    bytes[bytes.length - 100] ^= 1;
    await expectFailure(split(put('bad.weft', bytes), LAYER_PLAN), 'invalid-model', /checksum of its weights/);

    const path = withData();
    const stages = await split(path, LAYER_PLAN);
    truncateSync(join(folder, 'weights.bin'), WEIGHT_BYTES);
    await expectFailure(runInTurn(stages, feeds, []), 'io', /cannot read weights.bin/);
    await expectFailure(split(path, LAYER_PLAN), 'invalid-model', /"weights.bin" is truncated/);
    await disposeAll(stages);
  });
});
