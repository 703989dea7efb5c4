import { jest } from '@jest/globals';
import { expectCloseToScale } from '../support/compare.js';
import { onBoth, runEach, SETUP_TIMEOUT } from './both.js';
import { encoderFeeds, photographs } from './feeds.js';

jest.setTimeout(SETUP_TIMEOUT);

const images = (dir) => [photographs(dir, 1), photographs(dir, 2)];
const texts = (options) => (dir) => [encoderFeeds(dir, 1, 128, options), encoderFeeds(dir, 3, 21, options)];

test.each([
  ['resnet50', images, 1e-4],
  ['mobilenetv2', images, 1e-4],
  ['mobilenetv2-dynamo', images, 1e-4],
  ['vit', images, 1e-4],
  ['distilbert', texts({ tokenTypes: false }), 1e-4],
  ['distilbert-dynamo', texts({ tokenTypes: false }), 1e-4],
  ['minilm-fused', texts(), 1e-4],
  // Ten float16 epsilons: the runtimes round to float16 at different places, in each of six layers.
  ['minilm-float16', texts(), 1e-2],
])('%s matches onnxruntime', async (name, feedsOf, tolerance) => {
  expectCloseToScale(...(await onBoth(name, (model, dir) => runEach(model, feedsOf(dir)))), tolerance);
});
