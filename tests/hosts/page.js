// Runs in a browser: every check, then the models in /cases. It posts what it saw, so no driver is needed.
import * as weftnn from '/dist/index.js';
import * as stages from '/dist/pipeline/index.js';
import { CHECKS, runCheck } from './checks.js';
import { pack, unpack } from './wire.js';

const report = {
  isolated: crossOriginIsolated,
  canShare: typeof SharedArrayBuffer === 'function',
  failures: [],
  results: [],
};
const fail = (where, error) => report.failures.push(`${where}: ${error?.message ?? error}`);
addEventListener('error', ({ message }) => fail('the page', message));
addEventListener('unhandledrejection', ({ reason }) => fail('a promise', reason));
addEventListener('securitypolicyviolation', ({ blockedURI }) => fail('the CSP', blockedURI));

// Relative to the page, and so not to the worker's script.
const url = (name) => `models/${name}`;
const options = { threads: 2 };

for (const { bytes, feeds } of unpack(await (await fetch('/cases')).text())) {
  try {
    const model = await weftnn.load(bytes, options);
    report.results.push(await model.run(feeds).finally(() => model.dispose()));
  } catch (error) {
    report.results.push(String(error));
  }
}
await fetch('/checks');

for (const [name, check] of Object.entries(CHECKS)) {
  const sharesMemory = report.isolated && report.canShare;
  await runCheck(check, { weftnn, stages, url, options, sharesMemory }).catch((error) => fail(name, error));
}
await fetch('/report', { method: 'POST', body: pack(report) });
