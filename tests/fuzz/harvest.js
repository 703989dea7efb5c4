// Saves the models that the tests run in the folder WEFTNN_FUZZ_SEEDS, each with its feeds as its inputs' defaults.
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isTensor } from '../support/dtypes.js';
import { decodeMessage, encodeMessage, toTensorProto } from '../support/proto.js';

const MOST_BYTES = 16 << 10;
// A property test makes hundreds of models that are much alike.
const MOST_PER_TEST = 4;
const IR_VERSION_TAG = 8;

const counts = new Map();

export function saveSeed(source, feeds) {
  const test = expect.getState().currentTestName;
  const count = counts.get(test) ?? 0;
  if (source[0] !== IR_VERSION_TAG || source.length > MOST_BYTES || count === MOST_PER_TEST) return;
  const model = decodeMessage('ModelProto', source);
  const tensors = Object.entries(feeds).filter(([, feed]) => isTensor(feed));
  model.graph.initializer = [...model.graph.initializer, ...tensors.map(([name, feed]) => toTensorProto(feed, name))];
  const bytes = encodeMessage('ModelProto', model);
  if (bytes.length > MOST_BYTES) return;
  counts.set(test, count + 1);
  writeFileSync(join(process.env.WEFTNN_FUZZ_SEEDS, createHash('sha1').update(bytes).digest('hex')), bytes);
}
