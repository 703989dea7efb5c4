// Small models to cut, and ways to run their stages.
import { floats } from '../api/support.js';
import { model, node } from '../support/onnx.js';
import { rng } from '../support/random.js';

export const WIDTH = 80;
export const WEIGHT_BYTES = 4 * WIDTH * WIDTH;

const random = rng(8);
const weight = () => random.tensor([WIDTH, WIDTH], 'float32', { min: -0.2, max: 0.2 });

/** Three layers, with a skip connection, an input that is read late, an output that is made early and a tied weight. */
export const layerFields = {
  nodes: [
    node('MatMul', ['x', 'w1'], 'p1'),
    node('Relu', 'p1', 'early'),
    node('MatMul', ['early', 'w2'], 'p2'),
    node('Tanh', 'p2', 'h2', {}, { name: 'squash' }),
    node('Transpose', 'w1', 'w3'),
    node('MatMul', ['h2', 'w3'], 'p3'),
    node('Add', ['p3', 'early'], 'skip'),
    node('Gather', ['skip', 'rows'], 'y'),
  ],
  inputs: { x: floats('batch', WIDTH), rows: { dtype: 'int64', shape: ['count'] } },
  outputs: { early: floats('batch', WIDTH), y: floats('count', WIDTH) },
  initializers: { w1: weight(), w2: weight() },
};
export const layers = model(layerFields);

export const layerFeeds = (seed, row = 1) => ({
  x: rng(seed).tensor([3, WIDTH]),
  rows: { dtype: 'int64', shape: [2], data: BigInt64Array.of(BigInt(row), 0n) },
});

export const planOf = (...stages) => ({ stages: stages.map((nodes) => ({ nodes })) });
export const LAYER_PLAN = planOf(['early'], ['h2'], ['y']);

export const namesOf = (ports) => ports.map(({ name }) => name);
export const pick = (values, names) => Object.fromEntries(names.map((name) => [name, values[name]]));
export const disposeAll = (models) => Promise.all(models.map((item) => item.dispose()));

/** Runs stages one after another, wired by name as a serving system would. */
export async function runInTurn(stages, feeds, outputs) {
  const values = { ...feeds };
  for (const stage of stages) Object.assign(values, await stage.run(pick(values, namesOf(stage.inputs))));
  return pick(values, outputs);
}
