// Runs clang-tidy on the C++ sources: node scripts/tidy.mjs [REGEX]
// A file is skipped if it has passed before with the same text, headers, flags and checks.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join, relative, resolve } from 'node:path';
import { cppFiles } from './format.mjs';
import { attempt, build, main, root, run, say } from './process.mjs';
import { cachePath } from './setup/cache.mjs';
import { ensureToolchain } from './toolchain.mjs';

const CAPTURE = ['ignore', 'pipe', 'pipe'];

/**
 * The checkout's own files that each object file was compiled from, as Ninja recorded them.
 * @param {string} folder
 * @param {NodeJS.ProcessEnv} env
 * @returns {Promise<Map<string, string[]>>}
 */
async function includedFiles(folder, env) {
  const listing = await run('ninja', ['-C', folder, '-t', 'deps'], { env, stdio: CAPTURE });
  return new Map(
    listing.split('\n\n').map((block) => {
      const [head, ...lines] = block.split('\n');
      const files = lines.map((line) => resolve(folder, line.trim())).filter((file) => file.startsWith(`${root}/`));
      return [resolve(folder, head.split(': #deps')[0]), files];
    }),
  );
}

/**
 * The arguments of clang-tidy for each of `files` that a build compiles, and where a pass is recorded.
 * @param {'native' | 'wasm'} name
 * @param {string[]} files
 * @param {NodeJS.ProcessEnv} env
 * @returns {Promise<{ args: string[], stamp: string }[]>}
 */
async function sourcesOf(name, files, env) {
  if (files.length === 0) return [];
  if ((await build(name === 'native' ? ['--native'] : [])) !== 0) throw new Error(`the ${name} build failed`);
  const folder = join(root, 'build', name);
  const included = await includedFiles(folder, env);
  const output = (command, args) => run(command, args, { env, stdio: CAPTURE });
  const checks = (await output('clang-tidy', ['--version'])) + readFileSync(join(root, '.clang-tidy'));
  // clang-tidy knows nothing of the flags that em++ adds.
  const hidden = name === 'wasm' ? (await output('em++', ['-fwasm-exceptions', '--cflags'])).match(/\S+/g) : [];
  const options = ['--quiet', '-p', folder, ...hidden.map((flag) => `--extra-arg=${flag}`)];
  return JSON.parse(readFileSync(join(folder, 'compile_commands.json'), 'utf8'))
    .filter((entry) => files.includes(entry.file) && included.has(resolve(folder, entry.output)))
    .map(({ file, command, output: object }) => {
      const hash = createHash('sha256').update(checks).update(command.replaceAll(root, ''));
      for (const input of [file, ...included.get(resolve(folder, object))]) hash.update(readFileSync(input));
      return { args: [...options, relative(root, file)], stamp: cachePath('tidy', hash.digest('hex')) };
    });
}

/**
 * @param {RegExp} [filter]
 * @returns {Promise<number>} how many files have findings
 */
export async function tidy(filter = /./) {
  const { env } = await ensureToolchain();
  const files = cppFiles()
    .map((file) => resolve(root, file))
    .filter((file) => filter.test(file));
  const isBinding = (file) => file.startsWith(join(root, 'bindings'));
  const sources = [
    ...(await sourcesOf(
      'native',
      files.filter((file) => !isBinding(file)),
      env,
    )),
    ...(await sourcesOf('wasm', files.filter(isBinding), env)),
  ];
  if (sources.length === 0) throw new Error(`no source matches ${filter}`);
  const queue = sources.filter(({ stamp }) => !existsSync(stamp));
  say(
    `running clang-tidy on ${queue.length} files; ${sources.length - queue.length} more are unchanged since they passed`,
  );
  mkdirSync(cachePath('tidy'), { recursive: true });
  let failures = 0;
  async function work() {
    for (let source = queue.shift(); source; source = queue.shift()) {
      const { status, output } = await attempt('clang-tidy', source.args, { env, stdio: CAPTURE });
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
