// Fine-tunes MiniLM to sort texts into classes, and exports the classifier as ONNX.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { main, modelFolder } from './command-line.mjs';
import { tokenIds } from './embedding.mjs';
import { readSamples } from './samples.mjs';
import { readTokenizer } from './tokenizer.mjs';

const USAGE = `usage: npm run finetune -- [--file FILE] [--epochs N] [--out FILE] [--model DIR]
  --file FILE  CSV or TSV with a label and a text in each row (default: made-up support tickets, urgent or routine)
  --label COLUMN, --text COLUMN  by name or from 1, if the file has others too
  --header, --no-header          whether the first row names the columns, if that is not plain
  --epochs N   how many times to go through them (default 4)
  --out FILE   where to write the ONNX model (default classifier.onnx)
  --model DIR  MiniLM: model.onnx, tokenizer.json and tokenizer_config.json (default: Xenova/all-MiniLM-L6-v2)`;

const SAMPLE_FILE = fileURLToPath(new URL('./tickets.tsv', import.meta.url));
const BATCH = 8;
const HELD_OUT_EVERY = 4;
const WIDTH = 384;
const TOKENS = { dtype: 'int64', shape: ['batch', 'tokens'] };
const FEEDS = { input_ids: TOKENS, attention_mask: TOKENS, token_type_ids: TOKENS };

/** @typedef {import('./samples.mjs').Sample} Sample */

/**
 * The model's inputs, padded to the longest text.
 * @param {import('@huggingface/tokenizers').Tokenizer} tokenizer
 * @param {Sample[]} samples
 * @returns {Record<string, import('weftnn').Tensor>}
 */
export function toFeeds(tokenizer, samples) {
  const rows = samples.map(({ text }) => tokenIds(tokenizer, text));
  const length = Math.max(...rows.map((ids) => ids.length));
  const matrix = (element) => ({
    dtype: 'int64',
    shape: [rows.length, length],
    data: BigInt64Array.from(
      rows.flatMap((ids) => Array.from({ length }, (_, i) => element(ids[i]))),
      BigInt,
    ),
  });
  return {
    input_ids: matrix((id) => id ?? 0),
    attention_mask: matrix((id) => id !== undefined),
    token_type_ids: matrix(() => 0),
  };
}

/** @type {(samples: Sample[]) => Sample[][]} each takes every nth sample, which mixes a file that is sorted by label */
function toBatches(samples) {
  const count = Math.ceil(samples.length / BATCH);
  return Array.from({ length: count }, (_, batch) => samples.filter((_, i) => i % count === batch));
}

/**
 * Trains, and returns the classifier as a traced function from MiniLM's inputs to `{ logits }`.
 * @param {string} dir MiniLM's folder
 * @param {Sample[]} samples
 * @param {number} epochs
 * @param {(line: string) => void} report
 */
export async function finetune(dir, samples, epochs, report) {
  const classes = [...new Set(samples.map(({ label }) => label))].sort();
  if (classes.length < 2) throw new Error(`expected two or more different labels, but found ${classes.length}`);
  const tokenizer = readTokenizer(dir);
  const { importModel, init, ops, scope, tensor, trace } = await import('weftnn/ops');
  const { adamW, crossEntropy, linearDecay, trainer } = await import('weftnn/train');
  await init({ seed: 1 });
  const miniLm = await importModel(join(dir, 'model.onnx'));

  function classify({ encoder, head }, feeds) {
    const states = miniLm.fn(encoder, feeds).last_hidden_state;
    const mask = ops.unsqueeze(ops.cast(feeds.attention_mask, { to: 'float32' }), -1);
    const sum = (x) => ops.reduceSum(x, 1, { keepdims: 0 });
    return ops.gemm(ops.div(sum(ops.mul(states, mask)), sum(mask)), head.weight, head.bias);
  }

  // What is left out of `encoder` stays as it is: here the embeddings, which are half of the weights.
  const encoder = Object.fromEntries(Object.entries(miniLm.params).filter(([name]) => !name.startsWith('embeddings.')));
  const head = {
    weight: ops.randomNormal({ shape: [WIDTH, classes.length], scale: 0.02 }),
    bias: tensor(new Float32Array(classes.length)),
  };
  const encode = (batch) => {
    const labels = Int32Array.from(batch, ({ label }) => classes.indexOf(label));
    return [toFeeds(tokenizer, batch), tensor(labels)];
  };
  const heldOut = samples.filter((_, i) => i % HELD_OUT_EVERY === 0);
  const batches = toBatches(samples.filter((_, i) => i % HELD_OUT_EVERY !== 0)).map(encode);
  const training = trainer(
    (params, feeds, labels) => crossEntropy(classify(params, feeds), labels),
    { encoder, head },
    adamW({
      learningRate: linearDecay(2e-4, epochs * batches.length),
      clipNorm: 1,
      decays: (_, shape) => shape.length > 1,
    }),
    // One graph then serves batches of every size and length.
    { signature: [FEEDS, { dtype: 'int32', shape: ['batch'] }] },
  );

  const guess = trace((params, feeds) => ops.argMax(classify(params, feeds), { axis: 1 }));
  const countRight = ([feeds, labels]) =>
    scope(() => guess(training.params, feeds).read()).data.filter((best, i) => Number(best) === labels.data[i]).length;
  const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0);
  for (let epoch = 1; epoch <= epochs; epoch++) {
    const start = performance.now();
    const loss = total(batches.map((batch) => training.step(...batch))) / batches.length;
    const ms = (performance.now() - start) / batches.length;
    const right = total(toBatches(heldOut).map(encode).map(countRight));
    report(
      `epoch ${epoch}: loss ${loss.toFixed(3)}, ${right} of ${heldOut.length} held out right, ${ms.toFixed(0)} ms a step`,
    );
  }

  const { params } = training;
  training.dispose();
  guess.dispose();
  return { classes, classifier: trace((feeds) => ({ logits: classify(params, feeds) }), { signature: [FEEDS] }) };
}

await main(import.meta.url, async (args) => {
  const options = {
    file: { type: 'string', default: SAMPLE_FILE },
    label: { type: 'string' },
    text: { type: 'string' },
    header: { type: 'boolean' },
    epochs: { type: 'string', default: '4' },
    out: { type: 'string', default: 'classifier.onnx' },
    model: { type: 'string' },
    help: { type: 'boolean' },
  };
  const { values } = parseArgs({ args, options, allowNegative: true });
  if (values.help) return console.log(USAGE);
  if (!/^[1-9]\d*$/.test(values.epochs))
    throw new Error(`--epochs takes a positive whole number, not ${values.epochs}`);
  const samples = readSamples(values.file, values);
  const { classes, classifier } = await finetune(modelFolder(values), samples, Number(values.epochs), console.log);
  await classifier.save({ format: 'onnx', to: values.out });
  console.log(`Wrote ${values.out}. The columns of its logits are: ${classes.join(', ')}`);
});
