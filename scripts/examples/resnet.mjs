// Writes microsoft/resnet-50 as ONNX straight from its published weights, so that the examples need no Python.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cached } from '../setup/cache.mjs';
import { ensureHubModel } from '../setup/hub.mjs';

/** @typedef {{ dtype: 'float32', shape: number[], data: Uint8Array }} Weight */

/**
 * @param {Buffer} file in the safetensors format: a header's length, the header as JSON, then the data
 * @returns {Record<string, Weight>} its float32 tensors
 */
function readWeights(file) {
  const start = 8 + Number(file.readBigUInt64LE(0));
  return Object.fromEntries(
    Object.entries(JSON.parse(file.toString('utf8', 8, start)))
      .filter(([, { dtype }]) => dtype === 'F32')
      .map(([name, { shape, data_offsets: range }]) => [
        name,
        { dtype: 'float32', shape, data: file.subarray(start + range[0], start + range[1]) },
      ]),
  );
}

/**
 * @param {Record<string, Weight>} weights
 * @param {number[]} depths the number of blocks in each stage
 * @returns {Promise<Uint8Array>}
 */
async function toOnnx(weights, depths) {
  const { model, node } = await import('../../tests/support/onnx.js');
  const nodes = [];
  const add = (op, name, inputs, attributes) => {
    nodes.push(node(op, inputs, [name], attributes, { name }));
    return name;
  };
  const convolve = (name, x, stride) => {
    const weight = `${name}.convolution.weight`;
    const pads = Array(4).fill(weights[weight].shape[2] >> 1);
    const y = add('Conv', `${name}.convolution`, [x, weight], { pads, strides: [stride, stride] });
    const statistics = ['weight', 'bias', 'running_mean', 'running_var'].map((key) => `${name}.normalization.${key}`);
    return add('BatchNormalization', `${name}.normalization`, [y, ...statistics]);
  };
  const relu = (x) => add('Relu', `${x}.relu`, [x]);

  let x = relu(convolve('resnet.embedder.embedder', 'pixels', 2));
  x = add('MaxPool', 'resnet.embedder.pooler', [x], { kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1] });
  for (const [stage, depth] of depths.entries()) {
    for (let block = 0; block < depth; block++) {
      const name = `resnet.encoder.stages.${stage}.layers.${block}`;
      const stride = stage > 0 && block === 0 ? 2 : 1;
      const shortcut = block === 0 ? convolve(`${name}.shortcut`, x, stride) : x;
      x = relu(convolve(`${name}.layer.0`, x, 1));
      x = relu(convolve(`${name}.layer.1`, x, stride));
      x = relu(add('Add', name, [convolve(`${name}.layer.2`, x, 1), shortcut]));
    }
  }
  x = add('Flatten', 'features', [add('GlobalAveragePool', 'resnet.pooler', [x])]);
  x = add('Gemm', 'logits', [x, 'classifier.1.weight', 'classifier.1.bias'], { transB: 1 });
  add('Softmax', 'probabilities', [x]);
  return model({
    nodes,
    opset: 17,
    initializers: weights,
    inputs: { pixels: { dtype: 'float32', shape: ['batch', 3, 224, 224] } },
    outputs: { probabilities: { dtype: 'float32', shape: ['batch', 1000] } },
  });
}

/** @returns {Promise<string>} a folder with model.onnx and labels.json */
export function ensureClassifier() {
  return cached(join('models', 'classifier'), 'microsoft/resnet-50 1', async (dir) => {
    const files = { 'model.safetensors': 'model.safetensors', 'config.json': 'config.json' };
    const source = await ensureHubModel('microsoft-resnet-50', 'microsoft/resnet-50', files);
    const config = JSON.parse(readFileSync(join(source, 'config.json'), 'utf8'));
    const weights = readWeights(readFileSync(join(source, 'model.safetensors')));
    mkdirSync(dir, { recursive: true });
    writeFileSync(join(dir, 'model.onnx'), await toOnnx(weights, config.depths));
    writeFileSync(join(dir, 'labels.json'), JSON.stringify(Object.values(config.id2label)));
  });
}
