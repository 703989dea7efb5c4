import { loadNative } from '../support/native.js';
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

test('a seed fixes a series of draws, as in onnxruntime, and equal nodes are not merged', async () => {
  const outputs = ['a', 'b', 'seeded', 'twin'];
  const nodes = outputs.map((name) =>
    node('RandomNormal', [], [name], { shape: [5], seed: name.length > 1 ? 1.5 : undefined }),
  );
  /** For each output of two runs of two loads, the first that is equal to it. */
  const repeats = async (open) => {
    const draws = [];
    for (let i = 0; i < 2; i++) {
      const loaded = await open(model({ nodes, outputs, opset: 21 }));
      for (const results of [await loaded.run({}), await loaded.run({})]) {
        draws.push(...outputs.map((name) => results[name].data.join()));
      }
      await loaded.dispose();
    }
    return draws.map((numbers) => draws.indexOf(numbers));
  };
  // onnxruntime has one seed for the process, and weftnn by default one for each load.
  expect(await repeats((bytes) => loadWeft(bytes, { seed: 1 }))).toEqual(await repeats(loadNative));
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
