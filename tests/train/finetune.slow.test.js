import { finetune, toFeeds } from '../../examples/finetune.mjs';
import { readSamples } from '../../examples/samples.mjs';
import { readTokenizer } from '../../examples/tokenizer.mjs';
import { ensureMiniLm } from '../../scripts/setup/hub.mjs';
import { expectCloseToScale } from '../support/compare.js';
import { runNative } from '../support/native.js';

test('the example fine-tunes MiniLM, and native onnxruntime gives the same outputs from its export', async () => {
  const samples = readSamples('examples/tickets.tsv');
  const lines = [];
  const { classes, classifier } = await finetune(await ensureMiniLm(), samples, 3, (line) => lines.push(line));
  const losses = lines.map((line) => Number(line.match(/loss ([\d.]+)/)[1]));
  expect(losses.at(-1)).toBeLessThan(losses[0] * 0.75);

  const onnx = await classifier.save({ format: 'onnx' });
  const tokenizer = readTokenizer(await ensureMiniLm());
  for (const some of [samples, samples.slice(5, 6)]) {
    const feeds = toFeeds(tokenizer, some);
    const { logits } = await runNative(onnx, feeds);
    expectCloseToScale(classifier(feeds).logits.read(), logits, 1e-4);
    const right = some.filter(({ label }, i) => label === classes[Number(logits.data[2 * i + 1] > logits.data[2 * i])]);
    expect(right.length / some.length).toBeGreaterThan(0.9);
  }
}, 900_000);
