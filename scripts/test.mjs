// `npm test`: builds, then runs the C++ tests under sanitizers and the JavaScript tests on the WebAssembly build.
// --full adds the *.slow.test.js files, and fails every allocation. Other arguments go to Jest.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runJest } from './jest.mjs';
import { attempt, build, main, root, say } from './process.mjs';
import { readIfPresent } from './setup/cache.mjs';
import { findChromium, NO_CHROMIUM } from './setup/chromium.mjs';
import { ensureOnnxPackage } from './setup/onnx-package.mjs';
import { ensureToolchain } from './toolchain.mjs';

/** @typedef {{ name: string, passed: number, failed: number, skipped?: number }} Tally */

const RESULTS = join(root, 'build', 'test-results');

/** Where the last run left its list of tallies. */
export const SUMMARY = join(RESULTS, 'summary.json');

/**
 * A runner that fails without blaming a test (a crash, a leak, a file that does not load) still counts as a failure.
 * @param {string} name
 * @param {number} status
 * @param {{ passed?: number, failed?: number, skipped?: number }} [counts]
 * @returns {Tally}
 */
function tally(name, status, { passed = 0, failed = 0, skipped = 0 } = {}) {
  return { name, passed, failed: status === 0 ? failed : Math.max(failed, 1), skipped };
}

/** @returns {Promise<Tally[]>} */
async function testNative() {
  if ((await build(['--native'])) !== 0) return [tally('C++ build', 1)];
  return [
    await runNative('C++', 'weft_tests', 'AddressSanitizer and UBSan'),
    await runNative('C++ threads', 'weft_thread_tests', 'ThreadSanitizer'),
  ];
}

/**
 * @param {string} name
 * @param {string} program
 * @param {string} sanitizers
 * @returns {Promise<Tally>}
 */
async function runNative(name, program, sanitizers) {
  const { env: toolEnv } = await ensureToolchain();
  const { data } = await ensureOnnxPackage();
  const env = { UBSAN_OPTIONS: 'halt_on_error=1:print_stacktrace=1', ...toolEnv, WEFTNN_ONNX_DATA: data };
  const path = join(root, 'build', 'native', program);
  const file = join(RESULTS, `${program}.json`);
  // It needs a certain layout of the address space, which some kernels and containers deny.
  const { output } = await attempt(path, ['--gtest_list_tests'], { env, stdio: 'pipe' });
  const refusal = output.match(/FATAL: ThreadSanitizer.*|ThreadSanitizer: CHECK failed.*personality.*/);
  if (refusal) {
    say(`skipping the tests under ${sanitizers}, which cannot start here: ${refusal[0]}`);
    return tally(name, 0, { skipped: 1 });
  }
  say(`running the C++ tests under ${sanitizers}`);
  const { status } = await attempt(path, ['--gtest_brief=1', `--gtest_output=json:${file}`], { env });
  const tests = JSON.parse(readIfPresent(file) ?? '{}').testsuites?.flatMap((suite) => suite.testsuite) ?? [];
  const failed = tests.filter((test) => test.failures).length;
  const skipped = tests.filter((test) => !test.failures && test.result !== 'COMPLETED').length;
  return tally(name, status, { passed: tests.length - failed - skipped, failed, skipped });
}

/**
 * Downloads here rather than inside a test, so that the progress shows and an absent network is not a wrong answer.
 * @returns {Promise<NodeJS.ProcessEnv>} settings for the tests
 */
async function fetchModels() {
  const { ensureModel } = await import('../tests/models/catalog.js');
  try {
    for (const name of ['minilm', 'minilm-int8']) await ensureModel(name);
    return {};
  } catch (error) {
    say(`skipping the tests that need MiniLM: ${error.message}`);
    return { WEFTNN_OFFLINE: '1' };
  }
}

/**
 * @param {string[]} args
 * @returns {Promise<Tally>}
 */
async function testJavaScript(args) {
  if ((await build([])) !== 0) return tally('WebAssembly build', 1);
  const isFull = args.includes('--full');
  const settings = isFull ? {} : await fetchModels();
  if (!findChromium()) say(`skipping the browser tests: ${NO_CHROMIUM}`);
  const file = join(RESULTS, 'jest.json');
  const selection = isFull ? [] : ['--testPathIgnorePatterns=\\.slow\\.test\\.js$'];
  say('running the JavaScript tests');
  const status = await runJest(
    [...args.filter((arg) => arg !== '--full'), '--json', `--outputFile=${file}`, ...selection],
    settings,
  );
  const report = JSON.parse(readIfPresent(file) ?? '{"numFailedTests":0,"numRuntimeErrorTestSuites":0}');
  const failed = report.numFailedTests + report.numRuntimeErrorTestSuites;
  return tally('JavaScript', status, { passed: report.numPassedTests, failed, skipped: report.numPendingTests });
}

await main(import.meta.url, async (args) => {
  rmSync(RESULTS, { recursive: true, force: true });
  mkdirSync(RESULTS, { recursive: true });
  await ensureToolchain();
  if (args.includes('--full')) process.env.WEFTNN_FULL = '1';
  const tallies = [...(await testNative()), await testJavaScript(args)];
  writeFileSync(SUMMARY, JSON.stringify(tallies));
  for (const { name, passed, failed, skipped } of tallies) {
    say(`${name}: ${failed ? 'FAILED' : 'ok'} (passed ${passed}, failed ${failed}, skipped ${skipped})`);
  }
  return tallies.some(({ failed }) => failed > 0) ? 1 : 0;
});
