import { expectClose } from '../support/compare.js';
import { float, model, node, tensorOf, valuesOf } from '../support/onnx.js';
import { loadWeft } from '../support/oracle.js';
import { runOperator } from '../support/wide.js';

const N = 40000;
const mean = (values, f = (x) => x) => values.reduce((sum, x) => sum + f(x), 0) / values.length;
const draw = async (op, inputs, attrs) => valuesOf((await runOperator(op, inputs, attrs, { load: { seed: 1 } }))[0]);
const like = tensorOf(new Float32Array(N));

test.each([
  ['RandomUniform', [], { shape: [N] }],
  ['RandomUniformLike', [like], {}],
])('%s', async (op, inputs, attrs) => {
  const values = await draw(op, inputs, { ...attrs, low: float(2), high: float(4) });
  expect(values.every((x) => x >= 2 && x <= 4)).toBe(true);
  expect(mean(values)).toBeCloseTo(3, 1);
  expect(mean(values, (x) => (x - 3) ** 2)).toBeCloseTo(1 / 3, 1);
});

test.each([
  ['RandomNormal', [], { shape: [N] }],
  ['RandomNormalLike', [like], { dtype: 11 }],
])('%s', async (op, inputs, attrs) => {
  const values = await draw(op, inputs, { ...attrs, mean: float(5), scale: 0.5 });
  expect(mean(values)).toBeCloseTo(5, 1);
  expect(Math.abs(mean(values, (x) => Math.abs(x - 5) < 0.5) - 0.6827)).toBeLessThan(0.01);
});

test('float16 draws stay below 1', async () => {
  expect((await draw('RandomUniform', [], { shape: [N], dtype: 10 })).every((x) => x < 1)).toBe(true);
});

test('Multinomial follows unnormalised log-probabilities', async () => {
  const values = await draw('Multinomial', [tensorOf([1000, -Infinity, 1000 + Math.log(3), -Infinity], [1, 4])], {
    sample_size: N,
  });
  expect(new Set(values)).toEqual(new Set([0, 2]));
  expect(Math.abs(mean(values, (x) => x === 2) - 0.75)).toBeLessThan(0.01);
});

test('only a node with a seed repeats itself, and equal nodes are not merged', async () => {
  const nodes = ['a', 'b', 'seeded'].map((name) =>
    node('RandomNormal', [], [name], { shape: [5], seed: name === 'seeded' ? 1.5 : undefined }),
  );
  const loaded = await loadWeft(model({ nodes, outputs: ['a', 'b', 'seeded'] }));
  const [first, second] = [await loaded.run({}), await loaded.run({})];
  await loaded.dispose();
  expectClose(second.seeded, first.seeded, { rtol: 0, atol: 0 });
  expect(new Set([first.a, first.b, second.a].map(({ data }) => data.join())).size).toBe(3);
});

test.each([
  ['Multinomial', [tensorOf([NaN, 1], [1, 2])], {}, /no distribution/],
  ['RandomUniform', [], { shape: [-1] }, /negative/],
  ['RandomNormalLike', [tensorOf([1], [1], 'int32')], {}, /int32/],
  ['Dropout', [tensorOf([1]), tensorOf([1], []), tensorOf([1], [], 'bool')], {}, /ratio/],
  ['SoftmaxCrossEntropyLoss', [tensorOf([1, 2], [1, 2]), tensorOf([2], [1], 'int64')], {}, /target 2/],
])('%s refuses bad input', (op, inputs, attrs, message) =>
  expect(runOperator(op, inputs, attrs)).rejects.toThrow(message),
);
