// Gradients of whole models against PyTorch's, which tests/models/export/gradients.py computes in float64.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { importModel, init, ops, scope } from 'weftnn/ops';
import { grad } from 'weftnn/train';
import { SETUP_TIMEOUT } from '../models/both.js';
import { ensureModel, exported } from '../models/catalog.js';
import { encoderFeeds, int64, savedTensor } from '../models/feeds.js';
import { expectClose, scaleOf } from '../support/compare.js';
import { decodeMessage, encodeMessage, fromTensorProto, toTensorProto } from '../support/proto.js';

beforeAll(() => init());

/** Each gradient must be within 1e-4 of the largest magnitude in PyTorch's, or in that of `yardstick(name)`. */
async function expectGradients(modelDir, dir, loss, yardstick = (name) => name) {
  const { initializer } = decodeMessage('ModelProto', readFileSync(join(dir, 'gradients.onnx'))).graph;
  const expected = Object.fromEntries(initializer.map((proto) => [proto.name, fromTensorProto(proto)]));
  const model = await importModel(join(modelDir, 'model.onnx'));
  scope(() => {
    const gradients = grad((params) => loss((feeds) => model.fn(params, feeds)))(model.params);
    expect(Object.keys(gradients).sort()).toEqual(Object.keys(expected).sort());
    for (const [name, gradient] of Object.entries(gradients)) {
      const atol = 1e-4 * scaleOf(expected[yardstick(name)]);
      expectClose({ [name]: gradient.read() }, { [name]: expected[name] }, { rtol: 0, atol });
    }
  });
  model.dispose();
}

test.each(['cnn', 'rnn'])(
  'a %s',
  async (name) => {
    const dir = await exported('gradients.py')(`${name}-gradients`);
    const x = savedTensor(dir, 'x');
    await expectGradients(dir, dir, (run) => ops.softmaxCrossEntropyLoss(run({ x }).logits, int64([0, 1, 2, 3], [4])));
  },
  SETUP_TIMEOUT,
);

test(
  'MiniLM',
  async () => {
    const source = await ensureModel('minilm');
    const feeds = encoderFeeds(source, 3, 21);
    const prepare = (folder) => {
      for (const [name, feed] of Object.entries(feeds))
        writeFileSync(join(folder, `${name}.pb`), encodeMessage('TensorProto', toTensorProto(feed)));
      return [source];
    };
    const dir = await exported('gradients.py', { prepare })('minilm-gradients');
    const loss = (run) => ops.reduceSum(ops.sin(run(feeds).last_hidden_state), { keepdims: 0 });
    // Softmax cancels the bias of the keys, so its gradient is zero and has no scale of its own.
    await expectGradients(source, dir, loss, (name) => name.replace('key.bias', 'query.bias'));
  },
  SETUP_TIMEOUT,
);
