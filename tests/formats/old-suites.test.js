// ONNX's suites of small models, most of them in opset 6.
import { caseNames, checkCase } from '../onnx/cases.js';

// Gradient belongs to ai.onnx.preview.training.
const isPreview = (name) => /^test_gradient_of_/.test(name);

describe.each(['pytorch-converted', 'pytorch-operator', 'simple'])('%s', (suite) => {
  test.each(caseNames(suite).filter((name) => !isPreview(name)))('%s', (name) => checkCase(name, suite));
});
