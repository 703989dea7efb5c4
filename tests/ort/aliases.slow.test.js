// The other recipes of docs/onnxruntime.md. transformers.js imports onnxruntime, and vad-web requires it.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { npmTool } from '../../scripts/format.mjs';
import { pageWith } from '../support/bundled-app.js';
import { expectCloseToScale } from '../support/compare.js';
import { ALIAS, ENTRY, useClients } from './clients.js';

const app = useClients();
const BOTH = `{ float: await app.embed('fp32'), speech: await app.findSpeech() }`;
const CONFIG = `export default { resolve: { alias: ${JSON.stringify(ALIAS)} } };`;
const PAGE = pageWith('<script type="module" src="/entry.js"></script>');
let expected;

beforeAll(async () => {
  app.write({ 'entry.js': ENTRY });
  expected = await app.inNode(BOTH);
});

async function check(server) {
  const { float, speech } = await app.inPage(server, BOTH);
  expectCloseToScale(float, expected.float, 1e-4);
  expect(speech).toEqual(expected.speech);
}

test("Vite's development server", async () => {
  app.write({ 'index.html': PAGE, 'vite.config.js': CONFIG });
  await check(await app.server('vite', ['--host', '127.0.0.1']));
});

test('webpack', async () => {
  app.write({ 'webpack/index.html': pageWith('<script src="/main.js"></script>'), 'webpack.config.js': CONFIG });
  await app.tool('webpack', [
    './entry.js',
    '--mode',
    'production',
    '--no-optimization-minimize',
    '--output-path',
    'webpack',
  ]);
  await check(await app.serveFolder('webpack'));
});

test('esbuild', async () => {
  const configure = `import { configure } from 'weftnn';
    configure({ wasmUrl: '/weftnn/engine', workerUrl: '/weftnn/worker.js' });`;
  app.write({ 'esbuild/index.html': PAGE, 'configured.js': configure + ENTRY });
  cpSync(join(app.dir, 'node_modules/weftnn/dist'), join(app.dir, 'esbuild/weftnn'), { recursive: true });
  const aliases = Object.entries(ALIAS).map(([name, target]) => `--alias:${name}=${target}`);
  await app.run(npmTool('esbuild'), [
    'configured.js',
    '--bundle',
    '--format=esm',
    '--outfile=esbuild/entry.js',
    ...aliases,
  ]);
  await check(await app.serveFolder('esbuild'));
});
