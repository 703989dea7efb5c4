// `npm run fuzz -- [--minutes 20] [TARGET...]`: builds the fuzzers, runs one on each core, and then replays what they
// kept in WebAssembly. With --minutes 0 it only replays. Each target has a corpus, findings and a log in build/fuzz/work.
import {
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { availableParallelism } from 'node:os';
import { join, relative } from 'node:path';
import { parseArgs } from 'node:util';
import { NPY_CASES, npy } from '../tests/support/npy.js';
import { buildPackage, compile } from './build.mjs';
import { runJest } from './jest.mjs';
import { attempt, root, run, say } from './process.mjs';
import { ensureOnnxPackage } from './setup/onnx-package.mjs';
import { ensureToolchain, mainOnCurrentNode } from './toolchain.mjs';

const TARGETS = ['onnx', 'weft', 'json', 'gguf', 'checkpoint', 'profile', 'graph', 'gradient', 'npy'];
const BUILD = join(root, 'build', 'fuzz');
const WORK = join(BUILD, 'work');
const NATIVE_TOOL = [join(BUILD, 'weft_corpus')];
const WASM_TOOL = [process.execPath, join(root, 'build', 'wasm', 'weft_corpus.cjs')];
const NPY_FUZZER = [process.execPath, join(root, 'tests', 'fuzz', 'programs', 'npy.js')];
// The program has its own limit on time. Memory is limited for each allocation, and no input needs much.
const FLAGS = [
  '-timeout=0',
  '-report_slow_units=86400',
  '-max_len=16384',
  '-entropic_scale_per_exec_time=1',
  '-malloc_limit_mb=256',
  '-rss_limit_mb=4096',
  '-print_final_stats=1',
];
// Most of the time goes to AddressSanitizer's allocator. One input frees little, and a finding can be run again for the
// stacks of its allocations.
const ASAN_OPTIONS = 'malloc_context_size=0:quarantine_size_mb=2:thread_local_quarantine_size_kb=256';
const REPLAYED_MUTANTS = 5000;
const REPLAY_TIMEOUT_MS = 600_000;

/**
 * Makes a folder under WORK unless it is there. It gets its name only once it is whole.
 * @param {string} name
 * @param {(folder: string) => Promise<unknown>} fill
 */
async function ensureFolder(name, fill) {
  const folder = join(WORK, name);
  if (!existsSync(folder)) {
    await fill(emptied(`${folder}.part`));
    renameSync(`${folder}.part`, folder);
  }
  return folder;
}

/** @param {string} folder */
function emptied(folder) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  return folder;
}

/**
 * @param {string} target
 * @param {string} models those that the tests run
 * @param {string} folder
 */
async function writeSeeds(target, models, folder) {
  if (target === 'npy') {
    for (const [i, row] of NPY_CASES.entries()) writeFileSync(join(folder, `${i}`), npy(...row));
    return;
  }
  await run(NATIVE_TOOL[0], ['seed', target, models, folder]);
  // As they are, these have old opsets, functions and encodings that weftnn does not write.
  if (target === 'onnx') cpSync(models, folder, { recursive: true });
}

/**
 * Fuzzes for the time given, starting again after each crash.
 * @param {string} target
 * @param {string} models
 * @param {number} minutes
 */
async function fuzz(target, models, minutes) {
  const findings = join(WORK, target, 'findings');
  const log = join(WORK, target, 'log');
  const command = target === 'npy' ? NPY_FUZZER : [join(BUILD, 'weft_fuzz'), ...FLAGS];
  const options = { cwd: findings, env: { ...process.env, ASAN_OPTIONS, WEFTNN_FUZZ_TARGET: target }, stdio: 'pipe' };
  // The shell's `times` ends with the user and system time of its children.
  const start = (args) => attempt('sh', ['-c', '"$@" 2>>"$0"; times', log, ...command, ...args], options);
  writeFileSync(log, '');
  const corpus = await ensureFolder(join(target, 'corpus'), async (folder) => {
    const seeds = emptied(join(WORK, target, 'seeds'));
    await writeSeeds(target, models, seeds);
    if (target === 'npy') cpSync(seeds, folder, { recursive: true });
    else await start(['-merge=1', folder, seeds]);
  });
  const began = Date.now();
  const elapsed = () => Math.round((Date.now() - began) / 1000);
  let cpu = 0;
  for (let crashes = 0; elapsed() < minutes * 60 && crashes < 20; crashes++) {
    const { output } = await start([`-max_total_time=${Math.ceil(minutes * 60 - elapsed())}`, corpus]);
    for (const [, m, s] of output.matchAll(/(\d+)m([\d.]+)s/g)) cpu += 60 * m + Number(s);
  }
  const figures = (pattern) => Array.from(readFileSync(log, 'latin1').matchAll(pattern), (match) => Number(match[1]));
  return {
    'wall s': elapsed(),
    'CPU s': Math.round(cpu),
    executions: figures(/number_of_executed_units: +(\d+)/g).reduce((a, b) => a + b, 0),
    'edges at first': figures(/INITED cov: (\d+)/g)[0],
    edges: figures(/ cov: (\d+)/g).at(-1),
    corpus: readdirSync(corpus).length,
  };
}

/**
 * @param {string[]} tool
 * @param {string} target
 * @param {string} folder
 * @returns {Promise<string[][]>} the outcome and the fault of each input, in the order of their names
 */
async function replay([command, ...args], target, folder) {
  const count = readdirSync(folder).length;
  const verdicts = [];
  while (verdicts.length < count) {
    const options = { stdio: ['ignore', 'pipe', 'ignore'], timeout: REPLAY_TIMEOUT_MS };
    const { output } = await attempt(command, [...args, 'replay', target, folder, `${verdicts.length}`], options);
    for (const line of output.split('\n').slice(0, -1)) verdicts.push(line.split('\t'));
    if (verdicts.length < count) verdicts.push(['', 'crashes or hangs']);
  }
  return verdicts;
}

/**
 * A size that wraps in 32 bits shows as a result where 64 bits give an error or another result.
 * @param {string} native
 * @param {string} wasm
 */
function outcomesAgree(native, wasm) {
  if (!wasm.startsWith('ok')) return !native.startsWith('ok') || wasm === 'limit' || wasm === 'out-of-memory';
  const [ours, theirs] = [native, wasm].map((outcome) => outcome.split(/~(\S+)/));
  const isClose = (a, b) => Math.abs(a - b) <= 0.01 * Math.max(a, b, 1);
  return ours.length === theirs.length && ours.every((part, i) => part === theirs[i] || isClose(part, theirs[i]));
}

/**
 * Replays the corpus and mutants of it, which have huge sizes, with both widths of size_t.
 * @param {string} target
 * @returns {Promise<number>} how many inputs there were
 */
async function replayIn32Bits(target) {
  const corpus = join(WORK, target, 'corpus');
  const folder = emptied(join(WORK, target, 'replayed'));
  cpSync(corpus, folder, { recursive: true });
  await run(NATIVE_TOOL[0], ['mutate', target, corpus, folder, `${REPLAYED_MUTANTS}`]);
  const [native, wasm] = await Promise.all([NATIVE_TOOL, WASM_TOOL].map((tool) => replay(tool, target, folder)));
  for (const [i, name] of readdirSync(folder).sort().entries()) {
    if (!native[i][1] && !wasm[i][1] && outcomesAgree(native[i][0], wasm[i][0])) continue;
    say(`${target} ${name}\n  native: ${native[i].join(' ')}\n  wasm32: ${wasm[i].join(' ')}`);
    copyFileSync(join(folder, name), join(WORK, target, 'findings', name));
  }
  return native.length;
}

await mainOnCurrentNode(import.meta.url, async (args) => {
  const options = { minutes: { type: 'string', default: '20' } };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  const targets = positionals.length > 0 ? positionals : TARGETS;
  if (!(values.minutes >= 0) || !targets.every((target) => TARGETS.includes(target))) {
    throw new Error(`usage: npm run fuzz -- [--minutes N] [${TARGETS.join('|')}]...`);
  }
  const toolchain = await ensureToolchain();
  Object.assign(process.env, toolchain.env, { WEFTNN_ONNX_DATA: (await ensureOnnxPackage()).data });
  await buildPackage({ dev: true });
  say('compiling the fuzzers');
  await compile(toolchain, 'wasm', ['weft_corpus']);
  await compile(toolchain, 'fuzz', ['weft_fuzz', 'weft_corpus']);
  const models = await ensureFolder('models', (folder) => {
    say('running tests, to take their models as seeds');
    const files = ['tests/ops', 'tests/passes', 'tests/formats', '--testPathIgnorePatterns=\\.slow\\.'];
    return runJest(files, { WEFTNN_FUZZ_SEEDS: folder });
  });
  const waiting = [...targets];
  const rows = [];
  const takeTurns = async () => {
    while (waiting.length > 0) {
      const target = waiting.shift();
      say(`fuzzing ${target} for ${values.minutes} minutes`);
      const findings = emptied(join(WORK, target, 'findings'));
      const figures = await fuzz(target, models, Number(values.minutes));
      const replayed = target === 'npy' ? 0 : await replayIn32Bits(target);
      rows.push({ target, ...figures, replayed, findings: readdirSync(findings).length });
    }
  };
  await Promise.all(Array.from({ length: availableParallelism() }, takeTurns));
  console.table(rows);
  const failed = rows.filter(({ findings }) => findings > 0);
  for (const { target } of failed) say(`see the findings and the log in ${relative(root, join(WORK, target))}`);
  return failed.length > 0 ? 1 : 0;
});
