// The node cases whose recorded outputs we do not reproduce. Each is still a test: it must be refused with a
// WeftError that names the operator, give results of the right distribution, or give the corrected output.
import { checkBernoulli, checkDropout } from './distributions.js';

const ALIGNS_CORNERS =
  "the recorded output stops short of the input's last element, because it divides by the length before that is " +
  "rounded down; the operator's text, PyTorch and onnxruntime all align the corners";

export const exclusions = [
  {
    cases: /^test_resize_downsample_scales_linear_align_corners$/,
    reason: ALIGNS_CORNERS,
    corrected: [1, 4],
  },
  {
    cases: /^test_resize_downsample_scales_cubic_align_corners$/,
    reason: ALIGNS_CORNERS,
    corrected: [1, 2.5, 4, 7, 8.5, 10, 13, 14.5, 16],
  },
  {
    cases: /^test_image_decoder_/,
    reason: 'ImageDecoder needs image codecs, which would outweigh the engine; the host has its own',
    refused: /ImageDecoder/,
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
