// Generates text token by token. The KV cache stays in the engine between runs, carried by `model.stream`.
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { main, modelFolder } from './command-line.mjs';
import { readTokenizer } from './tokenizer.mjs';

const USAGE = `usage: npm run generate -- [PROMPT] [--tokens N] [--model DIR]
  --tokens N   stop after this many tokens (default 100)
  --model DIR  a decoder with a KV cache, as optimum or onnxruntime-genai exports it: model.onnx, tokenizer.json and
               tokenizer_config.json (default: SmolLM2-135M-Instruct in 4 bits)`;

/**
 * Yields the likeliest next token, for as long as the caller wants more.
 * @param {import('weftnn').Model} model
 * @param {number[]} prompt
 * @returns {AsyncGenerator<number>}
 */
async function* generate(model, prompt) {
  const carry = {};
  const initial = {};
  for (const { name, dtype, shape } of model.inputs.filter((input) => input.name.startsWith('past_key_values.'))) {
    carry[name.replace('past_key_values.', 'present.')] = name;
    initial[name] = {
      dtype,
      shape: [1, shape[1], 0, shape[3]],
      data: dtype === 'float16' ? new Uint16Array() : new Float32Array(),
    };
  }
  if (Object.keys(carry).length === 0)
    throw new Error('the model has no KV cache: no input is named past_key_values.*');
  const takesPositions = model.inputs.some(({ name }) => name === 'position_ids');
  const row = (values) => ({ dtype: 'int64', shape: [1, values.length], data: BigInt64Array.from(values, BigInt) });

  const stream = await model.stream({ carry, initial });
  try {
    for (let ids = prompt, past = 0; ; ) {
      const { logits } = await stream.run({
        input_ids: row(ids),
        attention_mask: row(Array(past + ids.length).fill(1)),
        ...(takesPositions && { position_ids: row(ids.map((_, i) => past + i)) }),
      });
      const stored = logits.data.subarray(-logits.shape.at(-1));
      const scores =
        logits.dtype === 'float16' ? new Float16Array(stored.buffer, stored.byteOffset, stored.length) : stored;
      past += ids.length;
      ids = [scores.reduce((best, score, id) => (score > scores[best] ? id : best), 0)];
      yield ids[0];
    }
  } finally {
    await stream.dispose();
  }
}

await main(import.meta.url, async (args) => {
  const options = { model: { type: 'string' }, tokens: { type: 'string', default: '100' }, help: { type: 'boolean' } };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  if (values.help) return console.log(USAGE);
  if (!/^[1-9]\d*$/.test(values.tokens))
    throw new Error(`--tokens takes a positive whole number, not ${values.tokens}`);
  const question = positionals.join(' ').trim() || 'Why is the sky blue?';

  const dir = modelFolder(values);
  const tokenizer = readTokenizer(dir);
  const { load } = await import('weftnn');
  const model = await load(join(dir, 'model.onnx'));
  const isChat = tokenizer.token_to_id('<|im_start|>') !== undefined;
  const prompt = isChat ? `<|im_start|>user\n${question}<|im_end|>\n<|im_start|>assistant\n` : question;
  const endings = ['<|im_end|>', '<|endoftext|>', '</s>'].map((token) => tokenizer.token_to_id(token));

  process.stdout.write(isChat ? `${question}\n\n` : question);
  const start = performance.now();
  const tokens = [];
  let printed = 0;
  for await (const token of generate(model, tokenizer.encode(prompt).ids)) {
    if (endings.includes(token)) break;
    tokens.push(token);
    // A character may span tokens, so an unfinished one is held back.
    const text = tokenizer.decode(tokens, { clean_up_tokenization_spaces: false }).replace(/\uFFFD+$/, '');
    process.stdout.write(text.slice(printed));
    printed = text.length;
    if (tokens.length === Number(values.tokens)) break;
  }
  process.stdout.write('\n');
  console.error(`${tokens.length} tokens in ${((performance.now() - start) / 1000).toFixed(1)} s`);
  await model.dispose();
});
