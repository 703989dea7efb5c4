// Runs ONNX's cases without Jest's start-up: node tests/onnx/run.mjs [REGEX] [--suite pytorch-converted]
import { parseArgs } from 'node:util';
import { mainOnCurrentNode } from '../../scripts/toolchain.mjs';

await mainOnCurrentNode(import.meta.url, async (args) => {
  const options = { suite: { type: 'string', default: 'node' } };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  const { caseNames, checkCase } = await import('./cases.js');
  const filter = new RegExp(positionals.join('|'));
  const names = caseNames(values.suite).filter((name) => filter.test(name));
  let failed = 0;
  for (const name of names) {
    await checkCase(name, values.suite).catch((error) => {
      failed++;
      console.log(`${name}: ${String(error.message).replaceAll('\n', ' ').slice(0, 240)}`);
    });
  }
  console.log(`${names.length - failed} passed, ${failed} failed`);
  return failed > 0 || names.length === 0 ? 1 : 0;
});
