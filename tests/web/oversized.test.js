// A model that the heap cannot hold. Its weights are a hole in their file, so it takes no disk.
import { mkdtempSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { load } from 'weftnn';
import { importModel } from 'weftnn/ops';
import { InferenceSession } from 'weftnn/ort';
import { estimateCosts, partition, split } from 'weftnn/pipeline';
import { expectFailure, floats, liveBytes } from '../api/support.js';
import { graph, model, node } from '../support/onnx.js';

const LAYERS = 68;
const WIDTH = 4096;
const LAYER_BYTES = WIDTH * WIDTH * 4;

const folder = mkdtempSync(join(tmpdir(), 'weftnn-oversized-'));
const path = join(folder, 'model.onnx');
afterAll(() => rmSync(folder, { recursive: true }));

beforeAll(() => {
  const layers = Array.from({ length: LAYERS }, (_, i) => i);
  const main = graph({
    nodes: layers.map((i) => node('MatMul', [`x${i}`, `w${i}`], `x${i + 1}`)),
    inputs: { x0: floats(1, WIDTH) },
    outputs: { [`x${LAYERS}`]: floats(1, WIDTH) },
  });
  main.initializer = layers.map((i) => ({
    name: `w${i}`,
    dims: [WIDTH, WIDTH],
    dataType: 1,
    dataLocation: 1,
    externalData: Object.entries({ location: 'w.bin', offset: i * LAYER_BYTES, length: LAYER_BYTES }).map(
      ([key, value]) => ({ key, value: String(value) }),
    ),
  }));
  writeFileSync(path, model({ graph: main }));
  writeFileSync(join(folder, 'w.bin'), '');
  truncateSync(join(folder, 'w.bin'), LAYERS * LAYER_BYTES);
});

test.each([
  ['load', () => load(path)],
  ['load in the worker', () => load(path, { worker: true })],
  ['importModel', () => importModel(path)],
  ['InferenceSession.create', () => InferenceSession.create(path)],
])('%s of 4.25 GiB names the limit and the ways round it', async (_, action) => {
  await expectFailure(action, 'out-of-memory', /limit of 4 GiB.*int8 or int4.*stages with weftnn\/pipeline/);
  expect(await liveBytes()).toBe(0);
});

test('it can be split into stages, as the error says', async () => {
  const stages = await split(path, await partition(estimateCosts(path), { stages: 2, mode: 'inference' }));
  expect(stages.map(({ parameterCount }) => parameterCount)).toEqual(Array(2).fill((LAYERS / 2) * WIDTH * WIDTH));
  await Promise.all(stages.map((stage) => stage.dispose()));
});
