import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { expectClose } from '../support/compare.js';
import { runNative, runWeft } from '../support/oracle.js';
import { decodeMessage, encodeMessage } from '../support/proto.js';
import { onBoth, SETUP_TIMEOUT } from './both.js';
import { ensureModel } from './catalog.js';
import { savedTensor } from './feeds.js';

jest.setTimeout(SETUP_TIMEOUT);

/** onnxruntime's Node binding cannot return maps, so it runs the model up to its ZipMap, and the maps are made here. */
async function classifyNatively(bytes, feeds) {
  const model = decodeMessage('ModelProto', bytes);
  const { graph } = model;
  const zipMap = graph.node.find(({ opType }) => opType === 'ZipMap');
  graph.node = graph.node.filter((node) => node !== zipMap);
  graph.output = [{ name: 'output_label' }, { name: zipMap.input[0] }];
  const { output_label, [zipMap.input[0]]: scores } = await runNative(encodeMessage('ModelProto', model), feeds);
  const [{ strings, ints }] = zipMap.attribute;
  const classes = [...strings.map((name) => Buffer.from(name).toString()), ...ints.map((id) => BigInt(Number(id)))];
  const mapOf = (_, row) => new Map(classes.map((key, i) => [key, scores.data[row * classes.length + i]]));
  return { output_label, output_probability: Array.from({ length: scores.shape[0] }, mapOf) };
}

test.each(['sklearn-pipeline', 'boosted-classifier'])(
  '%s gives the labels and probabilities of onnxruntime',
  async (name) => {
    const dir = await ensureModel(name);
    const bytes = readFileSync(join(dir, 'model.onnx'));
    const feeds = { X: savedTensor(dir, 'rows') };
    expectClose(await runWeft(bytes, feeds), await classifyNatively(bytes, feeds));
  },
);

test('boosted-regressor matches onnxruntime', async () => {
  expectClose(...(await onBoth('boosted-regressor', (model, dir) => model.run({ X: savedTensor(dir, 'rows') }))));
});
