// Builds the package and runs an example on it: node scripts/example.mjs NAME [ARGUMENTS]
// The name "serve" serves the examples for browsers.
import { join } from 'node:path';
import { attempt, build, main, root, say } from './process.mjs';
import { ensureHubModel, ensureMiniLm, TOKENIZER_FILES } from './setup/hub.mjs';
import { ensureToolchain } from './toolchain.mjs';

/** @returns {Promise<string>} */
async function ensureSmolLm() {
  try {
    const files = { 'model.onnx': 'onnx/model_q4.onnx', ...TOKENIZER_FILES };
    return await ensureHubModel('smollm2-q4-hub', 'HuggingFaceTB/SmolLM2-135M-Instruct', files);
  } catch (error) {
    // Some mirrors of the hub hold only the original weights.
    if (!/HTTP 40[34]/.test(error.message)) throw error;
    say(`${error.message}; using an export of the original weights instead`);
    return (await import('../tests/models/catalog.js')).ensureModel('smollm2-q4');
  }
}

// The folder that each example is given as `--model`, unless the user names another.
const DEFAULT_MODELS = { search: ensureMiniLm, pipeline: ensureMiniLm, finetune: ensureMiniLm, generate: ensureSmolLm };

await main(import.meta.url, async ([name, ...args]) => {
  const { env, node } = await ensureToolchain();
  if (!args.includes('--help')) {
    if ((await build([])) !== 0) return 1;
    const hasModel = args.some((arg) => /^--model(=|$)/.test(arg));
    if (!hasModel && DEFAULT_MODELS[name]) args.unshift('--model', await DEFAULT_MODELS[name]());
  }
  const script =
    name === 'serve' ? join(root, 'scripts', 'examples', 'serve-examples.mjs') : join(root, 'examples', `${name}.mjs`);
  // npm runs scripts in the checkout, but the user's paths are relative to where they typed the command.
  const cwd = process.env.INIT_CWD ?? process.cwd();
  return (await attempt(node, [script, ...args], { env, cwd })).status;
});
