// `npm run lint`: clang-format, clang-tidy, Biome and the TypeScript compiler, each to its end.
import { cppFiles, npmTool } from './format.mjs';
import { attempt, main, say } from './process.mjs';
import { tidy } from './tidy.mjs';
import { ensureToolchain } from './toolchain.mjs';

/** @returns {Promise<import('./test.mjs').Tally[]>} one for each check */
export async function lint() {
  const { env } = await ensureToolchain();
  const statusOf = (command, args) => async () => (await attempt(command, args, { env })).status;
  const checks = {
    'clang-format': statusOf('clang-format', ['--dry-run', '-Werror', ...cppFiles()]),
    'clang-tidy': tidy,
    Biome: statusOf(npmTool('biome'), ['check', '--error-on-warnings', '.']),
    tsc: statusOf(npmTool('tsc'), ['--project', 'web', '--noEmit', '--strict']),
  };
  const tallies = [];
  for (const [name, check] of Object.entries(checks)) {
    const failed = (await check()) === 0 ? 0 : 1;
    say(`${name}: ${failed ? 'FAILED' : 'ok'}`);
    tallies.push({ name, passed: 1 - failed, failed });
  }
  return tallies;
}

await main(import.meta.url, async () => ((await lint()).some(({ failed }) => failed > 0) ? 1 : 0));
