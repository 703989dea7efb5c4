// Builds the package and runs an example on it: node scripts/example.mjs NAME [ARGUMENTS]
// The name "serve" serves the examples for browsers.
import { join } from 'node:path';
import { attempt, build, main, root } from './process.mjs';
import { ensureMiniLm } from './setup/hub.mjs';
import { ensureToolchain } from './toolchain.mjs';

// The folder that each example is given as `--model`, unless the user names another.
const DEFAULT_MODELS = { search: ensureMiniLm, pipeline: ensureMiniLm, finetune: ensureMiniLm };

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
