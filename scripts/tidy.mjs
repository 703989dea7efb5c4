// Runs clang-tidy on the native build's sources: node scripts/tidy.mjs [REGEX]
// A file is skipped if it has passed before with the same text, headers, flags and checks.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join, relative, resolve } from 'node:path';
import { cachePath } from './cache.mjs';
import { attempt, build, main, root, run, say } from './process.mjs';
import { ensureToolchain } from './toolchain.mjs';

const BUILD = join(root, 'build', 'native');
const CAPTURE = ['ignore', 'pipe', 'pipe'];

/**
 * The checkout's own files that each object file was compiled from, as Ninja recorded them.
 * @param {NodeJS.ProcessEnv} env
 * @returns {Promise<Map<string, string[]>>}
 */
async function includedFiles(env) {
  const listing = await run('ninja', ['-C', BUILD, '-t', 'deps'], { env, stdio: CAPTURE });
  return new Map(
    listing.split('\n\n').map((block) => {
      const [head, ...lines] = block.split('\n');
      const files = lines.map((line) => resolve(BUILD, line.trim())).filter((file) => file.startsWith(`${root}/`));
      return [resolve(BUILD, head.split(': #deps')[0]), files];
    }),
  );
}

/**
 * @param {RegExp} [filter]
 * @returns {Promise<number>} how many files have findings
 */
export async function tidy(filter = /./) {
  if ((await build(['--native'])) !== 0) return 1;
  const { env } = await ensureToolchain();
  const included = await includedFiles(env);
  const checks =
    (await run('clang-tidy', ['--version'], { env, stdio: CAPTURE })) + readFileSync(join(root, '.clang-tidy'));
  const stampOf = ({ file, command, output }) => {
    const hash = createHash('sha256').update(checks).update(command.replaceAll(root, ''));
    for (const input of [file, ...included.get(resolve(BUILD, output))]) hash.update(readFileSync(input));
    return cachePath('tidy', hash.digest('hex'));
  };
  const sources = JSON.parse(readFileSync(join(BUILD, 'compile_commands.json'), 'utf8'))
    .filter(({ file, output }) => !file.startsWith(BUILD) && filter.test(file) && included.has(resolve(BUILD, output)))
    .map((entry) => ({ file: relative(root, entry.file), stamp: stampOf(entry) }));
  if (sources.length === 0) throw new Error(`no source of the native build matches ${filter}`);
  const queue = sources.filter(({ stamp }) => !existsSync(stamp));
  say(
    `running clang-tidy on ${queue.length} files; ${sources.length - queue.length} more are unchanged since they passed`,
  );
  mkdirSync(cachePath('tidy'), { recursive: true });
  let failures = 0;
  async function work() {
    for (let source = queue.shift(); source; source = queue.shift()) {
      const { status, output } = await attempt('clang-tidy', ['--quiet', '-p', BUILD, source.file], {
        env,
        stdio: CAPTURE,
      });
      if (status === 0) {
        writeFileSync(source.stamp, '');
      } else {
        failures++;
        process.stdout.write(output.replace(/^\d+ warnings? generated\.\n/gm, ''));
      }
    }
  }
  await Promise.all(Array.from({ length: availableParallelism() }, work));
  return failures;
}

await main(import.meta.url, async ([pattern = '.']) => ((await tidy(new RegExp(pattern))) > 0 ? 1 : 0));
