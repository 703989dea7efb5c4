// Makes a model that no one engine can hold, and runs it as a pipeline, from ONNX with external data and from .weft.
import { closeSync, mkdtempSync, openSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expectCloseToScale } from '../../tests/support/compare.js';
import { graph, model, node } from '../../tests/support/onnx.js';
import { rng } from '../../tests/support/random.js';

const WIDTH = 8192;
const LAYERS = 18;
const ELEMENTS = WIDTH * WIDTH;
// Each layer's weights are another window on the same random numbers.
const SHIFT = 1009;

/** Layers of h + tanh(h w). Returns the path of the ONNX file. */
function writeModel(folder, weightsOf) {
  const type = { dtype: 'float32', shape: ['batch', WIDTH] };
  const main = graph({ inputs: { h0: type }, outputs: { [`h${LAYERS}`]: type } });
  const file = openSync(join(folder, 'weights.bin'), 'w');
  for (let i = 0; i < LAYERS; i++) {
    writeFileSync(file, weightsOf(i));
    const externalData = [
      { key: 'location', value: 'weights.bin' },
      { key: 'offset', value: String(4 * ELEMENTS * i) },
    ];
    main.initializer.push({ name: `w${i}`, dims: [WIDTH, WIDTH], dataType: 1, dataLocation: 1, externalData });
    main.node.push(
      node('MatMul', [`h${i}`, `w${i}`], `p${i}`),
      node('Tanh', `p${i}`, `t${i}`),
      node('Add', [`h${i}`, `t${i}`], `h${i + 1}`),
    );
  }
  closeSync(file);
  writeFileSync(join(folder, 'model.onnx'), model({ graph: main }));
  return join(folder, 'model.onnx');
}

/** One layer by plain loops, in float64. */
function layer(h, weights) {
  const product = new Float64Array(WIDTH);
  for (let row = 0; row < WIDTH; row++) {
    for (let column = 0; column < WIDTH; column++) product[column] += h[row] * weights[row * WIDTH + column];
  }
  return product.map((sum, i) => h[i] + Math.tanh(sum));
}

/** Throws unless the results are right. */
async function runStages(path, feeds, expected) {
  const { memory } = await import('weftnn');
  const { estimateCosts, partition, pipeline, split } = await import('weftnn/pipeline');
  const start = performance.now();
  await memory({ resetPeak: true });
  const plan = await partition(estimateCosts(path), { stages: 2, mode: 'inference', memory: 3e9 });
  const stages = await split(path, plan);
  const [splitMs, { peakBytes }] = [performance.now() - start, await memory()];
  const running = await pipeline(stages);
  const startMs = performance.now() - start - splitMs;
  try {
    for await (const results of running.map([feeds, feeds, feeds])) expectCloseToScale(results, expected, 1e-4);
    return { splitMs, peakBytes, startMs, liveBytes: (await memory()).liveBytes };
  } finally {
    await Promise.all([running, ...stages].map((item) => item.dispose()));
  }
}

/** @returns {AsyncGenerator<{ format: string, fileBytes: number, splitMs: number, peakBytes: number, startMs: number, liveBytes: number }>} */
export async function* largeModel() {
  const random = rng(1);
  const numbers = new Float32Array(ELEMENTS + LAYERS * SHIFT);
  for (let i = 0; i < numbers.length; i++) numbers[i] = random.float(-0.01, 0.01);
  const weightsOf = (i) => numbers.subarray(i * SHIFT, i * SHIFT + ELEMENTS);
  const feeds = { h0: random.tensor([1, WIDTH]) };
  let h = Float64Array.from(feeds.h0.data);
  for (let i = 0; i < LAYERS; i++) h = layer(h, weightsOf(i));
  const expected = { [`h${LAYERS}`]: { ...feeds.h0, data: Float32Array.from(h) } };

  const folder = mkdtempSync(join(tmpdir(), 'weftnn-large-'));
  try {
    const onnx = writeModel(folder, weightsOf);
    yield { format: 'ONNX', fileBytes: 4 * ELEMENTS * LAYERS, ...(await runStages(onnx, feeds, expected)) };

    const { split } = await import('weftnn/pipeline');
    const weft = join(folder, 'model.weft');
    const [whole] = await split(onnx, { stages: [{ nodes: Object.keys(expected) }] });
    await whole.save({ to: weft }).finally(() => whole.dispose());
    yield { format: '.weft', fileBytes: statSync(weft).size, ...(await runStages(weft, feeds, expected)) };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
