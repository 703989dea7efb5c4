// The node cases whose recorded outputs we do not reproduce. Each is still a test: it must be refused with a
// WeftError that names the operator, or give results of the right distribution.
import { checkBernoulli, checkDropout } from './distributions.js';

export const exclusions = [
  {
    cases: /^test_image_decoder_/,
    reason: 'ImageDecoder needs image codecs, which would outweigh the engine; the host has its own',
    refused: /ImageDecoder/,
  },
  {
    cases: /^test_regex_full_match_/,
    reason: "RegexFullMatch needs RE2's syntax, and so a regular expression engine",
    refused: /RegexFullMatch/,
  },
  {
    cases: /^test_(adagrad|adam|momentum|nesterov_momentum)(_multiple)?$/,
    reason: 'ai.onnx.preview.training is a preview domain',
    refused: /Adagrad|Adam|Momentum/,
  },
  {
    cases: /^test_flexattention(?!.*_expanded)/,
    reason: 'ai.onnx.preview is a preview domain; the expanded forms of these cases pass',
    refused: /FlexAttention/,
  },
  {
    cases: /^test_bernoulli/,
    reason: "the recorded outputs come from NumPy's random stream",
    distribution: checkBernoulli,
  },
  {
    cases: /^test_training_dropout(_default)?(_mask)?$/,
    reason: "the recorded outputs come from NumPy's random stream",
    distribution: checkDropout,
  },
];
