// Reads and checks ONNX's conformance cases.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { WeftError } from 'weftnn';
import { expectClose, scaleOf } from '../support/compare.js';
import { decodeMessage, decodeValue, encodeMessage, onnxData, toTensorProto } from '../support/proto.js';
import { loadWeft, runWeft } from '../support/weft.js';
import { exclusions } from './exclusions.js';

/** `suite` is a folder of ONNX's test data: 'node', 'simple', 'pytorch-converted' or 'pytorch-operator'. */
export const caseNames = (suite = 'node') => readdirSync(join(onnxData, suite)).sort();

export const exclusionOf = (name) => exclusions.find(({ cases }) => cases.test(name));

export function readCase(name, suite = 'node') {
  const dir = join(onnxData, suite, name);
  const bytes = readFileSync(join(dir, 'model.onnx'));
  const { graph } = decodeMessage('ModelProto', bytes);
  const read = (kind, values) =>
    Object.fromEntries(
      values.map((value, i) => [
        value.name,
        decodeValue(readFileSync(join(dir, 'test_data_set_0', `${kind}_${i}.pb`)), value.type),
      ]),
    );
  const inputs = graph.input.filter((input) => !graph.initializer.some((constant) => constant.name === input.name));
  return { name, bytes, feeds: read('input', inputs), expected: read('output', graph.output) };
}

/** The suite's tolerances, but for two kinds of result that no other order of arithmetic reproduces so closely. */
export function toleranceFor(name) {
  return (expected) => {
    // The recorded transforms were computed in float64, and hold zeros that are sums of terms in the thousands.
    if (/^test_(dft|stft)/.test(name)) return { rtol: 1e-3, atol: 1e-3 };
    // The recorded results were rounded to float16 at every step, and ours are rounded once. Conversions have one step.
    if (expected.dtype === 'float16' && !/cast|quantize/.test(name)) {
      return { rtol: 1e-3, atol: 2 ** -10 * scaleOf(expected) };
    }
    return { rtol: 1e-3, atol: 1e-7 };
  };
}

/** The same case with constants for all tensor inputs but the first. A lone input becomes one too, so all is folded. */
function withInitializers({ bytes, feeds }) {
  const model = decodeMessage('ModelProto', bytes);
  const fed = model.graph.input.filter(({ name }) => name in feeds);
  const constants = fed.slice(fed.length > 1 ? 1 : 0).filter(({ type }) => type.tensorType);
  model.irVersion = Math.max(Number(model.irVersion), 4);
  model.graph.input = model.graph.input.filter((input) => !constants.includes(input));
  model.graph.initializer = [
    ...model.graph.initializer,
    ...constants.map(({ name }) => toTensorProto(feeds[name], name)),
  ];
  const rest = Object.entries(feeds).filter(([key]) => !constants.some(({ name }) => name === key));
  return { bytes: encodeMessage('ModelProto', model), feeds: Object.fromEntries(rest) };
}

async function expectRefusal({ bytes }, operator) {
  const error = await loadWeft(bytes).then(
    (model) => model.dispose(),
    (reason) => reason,
  );
  if (!(error instanceof WeftError) || error.code !== 'unsupported' || !operator.test(error.message)) {
    throw new Error(`expected an 'unsupported' WeftError that names ${operator.source}, got ${error ?? 'a model'}`);
  }
}

/** Throws unless the case passes. */
export async function checkCase(name, suite = 'node', loadOptions = {}) {
  const testCase = readCase(name, suite);
  const exclusion = exclusionOf(name);
  if (exclusion?.refused) return expectRefusal(testCase, exclusion.refused);
  if (exclusion?.distribution) return exclusion.distribution(testCase);
  if (exclusion?.corrected) Object.values(testCase.expected)[0].data = Float32Array.from(exclusion.corrected);
  const check = async ({ bytes, feeds }) =>
    expectClose(await runWeft(bytes, feeds, loadOptions), testCase.expected, toleranceFor(name));
  await check(testCase);
  await check(withInitializers(testCase)).catch((cause) => {
    throw new Error(`with initializers: ${cause.message}`, { cause });
  });
}
