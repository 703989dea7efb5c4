// Checks of random operators that hold for any generator. Each runs a case's own model on many copies of its input.
import { expectClose } from '../support/compare.js';
import { tensorOf } from '../support/dtypes.js';
import { decodeMessage, encodeMessage } from '../support/proto.js';
import { runWeft } from '../support/weft.js';

const COPIES = 2000;

async function runOnCopies({ bytes, feeds }) {
  const model = decodeMessage('ModelProto', bytes);
  const { input, output, valueInfo } = model.graph;
  for (const value of [input[0], ...output, ...valueInfo]) value.type.tensorType.shape = null;
  const { dtype, shape, data } = feeds[input[0].name];
  const values = Array.from({ length: COPIES * data.length }, (_, i) => data[i % data.length]);
  const x = tensorOf(values, [COPIES * shape[0], ...shape.slice(1)], dtype);
  const results = await runWeft(encodeMessage('ModelProto', model), { ...feeds, [input[0].name]: x }, { seed: 1 });
  return { x, outputs: output.map(({ name }) => results[name]) };
}

/** Each position of the original input must be hit at its own rate, within five standard deviations. */
function expectRates(hits, probabilities) {
  probabilities.forEach((p, position) => {
    const rate = hits.filter((hit, i) => hit && i % probabilities.length === position).length / COPIES;
    if (Math.abs(rate - p) > 5 * Math.sqrt((p * (1 - p)) / COPIES)) {
      throw new Error(`element ${position} was drawn at a rate of ${rate}, expected ${p}`);
    }
  });
}

export async function checkBernoulli(testCase) {
  const { x, outputs } = await runOnCopies(testCase);
  const hits = Array.from(outputs[0].data, (value) => (value ? 1 : 0));
  expectClose(outputs[0], tensorOf(hits, x.shape, Object.values(testCase.expected)[0].dtype), { rtol: 0, atol: 0 });
  // ONNX's function body tests `uniform > p`, against the operator's own text, so its expansions yield 1 - p.
  const isInverted = testCase.name.endsWith('_expanded');
  expectRates(
    hits,
    Array.from(Object.values(testCase.feeds)[0].data, (p) => (isInverted ? 1 - p : p)),
  );
}

export async function checkDropout(testCase) {
  const [original, ratio] = Object.values(testCase.feeds);
  const keep = 1 - ratio.data[0];
  const { x, outputs } = await runOnCopies(testCase);
  const kept = Array.from(outputs[0].data, (value) => (value ? 1 : 0));
  expectClose(
    outputs[0],
    tensorOf(
      kept.map((hit, i) => (hit * x.data[i]) / keep),
      x.shape,
    ),
  );
  if (outputs[1]) expectClose(outputs[1], tensorOf(kept, x.shape, 'bool'));
  expectRates(
    kept,
    Array.from(original.data, () => keep),
  );
}
