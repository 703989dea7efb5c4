// Runs the models that a framework's exporter wrote, and compares each element with the framework's own output.
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root, say } from '../../scripts/process.mjs';
import { cached } from '../../scripts/setup/cache.mjs';
import { runPython } from '../../scripts/setup/python.mjs';
import { using } from '../models/both.js';
import { expectClose, scaleOf } from '../support/compare.js';
import { inContext, loadNative, loadWeft } from '../support/oracle.js';
import { decodeMessage, decodeTensor } from '../support/proto.js';

const HERE = join(root, 'tests', 'exporters');
const TOLERANCE = { rtol: 1e-4, atol: 1e-5 };
const OUTLIER = 1000;

/**
 * Exports a framework's table into the cache, again whenever its scripts or its Python change.
 * Returns the name and folder of each model.
 */
export async function exportModels(environment, framework, ...args) {
  const script = `export_${framework}.py`;
  const sources = [script, `${framework}_models.py`, 'runs.py'].map((file) => readFileSync(join(HERE, file), 'utf8'));
  const name = [framework, ...args].join('-');
  const dir = await cached(join('exporters', name), JSON.stringify([environment, sources]), async (dir) => {
    mkdirSync(dir, { recursive: true });
    say(`exporting small models into ${dir} (once)`);
    await runPython(environment, [join(HERE, script), dir, ...args], dir);
  });
  return foldersIn(dir).map((model) => [model, join(dir, model)]);
}

function foldersIn(dir) {
  return readdirSync(dir, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => name);
}

function readRuns(dir) {
  const { graph } = decodeMessage('ModelProto', readFileSync(join(dir, 'model.onnx')));
  const read = (run, kind, values) =>
    Object.fromEntries(
      values.map(({ name }, i) => [name, decodeTensor(readFileSync(join(dir, run, `${kind}_${i}.pb`)))]),
    );
  const readRun = (run) => ({ feeds: read(run, 'input', graph.input), expected: read(run, 'output', graph.output) });
  return Object.fromEntries(foldersIn(dir).map((run) => [run, readRun(run)]));
}

/**
 * An element that reads the outlier may round at the outlier's size. One that the framework gives equally without the
 * outlier, as `calm`, does not read it, and keeps the usual tolerance.
 */
function expectCloseAroundOutlier(actual, expected, calm) {
  expectClose(actual, expected, { ...TOLERANCE, atol: 1e-6 * Math.max(OUTLIER, scaleOf(expected)) });
  if (expected.dtype !== 'float32') return;
  const unmoved = (tensor) => ({
    ...tensor,
    data: tensor.data.map((value, i) => (expected.data[i] === calm.data[i] ? value : 0)),
  });
  expectClose(unmoved(actual), unmoved(expected), TOLERANCE);
}

/** One loaded model takes every run, so whatever it keeps from one size to the next is tested too. */
export async function checkRuns(model, dir) {
  const runs = readRuns(dir);
  for (const [run, { feeds, expected }] of Object.entries(runs)) {
    const actual = await inContext(run, () => model.run(feeds));
    for (const name of Object.keys(expected)) {
      await inContext(`${run}, ${name}`, () =>
        run === 'outlier'
          ? expectCloseAroundOutlier(actual[name], expected[name], runs.noise.expected[name])
          : expectClose(actual[name], expected[name], TOLERANCE),
      );
    }
  }
}

/** A failure also says what onnxruntime makes of the file, which tells a fault of weftnn from one of the exporter. */
export async function expectSameAsFramework(dir) {
  const check = (load) => using(load(join(dir, 'model.onnx')), (model) => checkRuns(model, dir));
  try {
    await check(loadWeft);
  } catch (cause) {
    const verdict = await check(loadNative).then(
      () => 'agrees with the framework',
      (error) => `fails too: ${error.message}`,
    );
    throw new Error(`${cause.message}\nonnxruntime ${verdict}`, { cause });
  }
}
