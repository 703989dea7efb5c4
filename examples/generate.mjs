// Answers a question token by token.
import { parseArgs } from 'node:util';
import { main } from './command-line.mjs';

const DEFAULT_MODEL = 'hf:HuggingFaceTB/SmolLM2-135M-Instruct';
const USAGE = `usage: npm run generate -- [QUESTION] [--tokens N] [--model MODEL]
  --tokens N     stop after this many tokens (default 100)
  --model MODEL  a GGUF file, a folder with a checkpoint or an ONNX decoder, or a name on the hub
                 (default: ${DEFAULT_MODEL})`;

await main(import.meta.url, async (args) => {
  const options = {
    model: { type: 'string', default: DEFAULT_MODEL },
    tokens: { type: 'string', default: '100' },
    help: { type: 'boolean' },
  };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  if (values.help) return console.log(USAGE);
  if (!/^[1-9]\d*$/.test(values.tokens))
    throw new Error(`--tokens takes a positive whole number, not ${values.tokens}`);
  const question = positionals.join(' ').trim() || 'Why is the sky blue?';

  const { loadGenerator } = await import('weftnn/generate');
  console.error(`loading ${values.model}`);
  const llm = await loadGenerator(values.model, { weights: 'int8' });
  console.log(`${question}\n`);
  const start = performance.now();
  let count = 0;
  for await (const { text } of llm.generate([{ role: 'user', content: question }], {
    maxTokens: Number(values.tokens),
  })) {
    process.stdout.write(text);
    count++;
  }
  console.error(`\n${count} tokens in ${((performance.now() - start) / 1000).toFixed(1)} s`);
  await llm.dispose();
});
