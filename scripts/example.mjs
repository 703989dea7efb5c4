// Builds the package and runs an example on it: node scripts/example.mjs NAME [ARGUMENTS]
import { join } from 'node:path';
import { attempt, build, main, root } from './process.mjs';
import { ensureToolchain } from './toolchain.mjs';

await main(import.meta.url, async ([name, ...args]) => {
  const { env, node } = await ensureToolchain();
  if (!args.includes('--help') && (await build([])) !== 0) return 1;
  // npm runs scripts in the checkout, but the user's paths are relative to where they typed the command.
  const cwd = process.env.INIT_CWD ?? process.cwd();
  return (await attempt(node, [join(root, 'examples', `${name}.mjs`), ...args], { env, cwd })).status;
});
