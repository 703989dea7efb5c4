// The packed tarball, through each bundler, in Chromium.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { npmTool } from '../../scripts/format.mjs';
import { ISOLATION } from '../support/browser.js';
import { pageWith, STAGES, START, useApp } from '../support/bundled-app.js';

const app = useApp();
const MAIN = `import { load, tensor } from 'weftnn';
  import { estimateCosts, partition, pipeline, split } from 'weftnn/pipeline';${START}${STAGES}
  start();`;
const eachIsolation = (name, body) => test.each([false, true])(`${name}, with isolation %s`, body);

describe('Vite', () => {
  beforeAll(() =>
    app.write({
      'index.html': pageWith('<script type="module" src="/src/index.js"></script>'),
      'src/index.js': MAIN,
      'isolated.config.js': `export default { server: { headers: ${JSON.stringify(ISOLATION)} } };`,
    }),
  );

  eachIsolation('serves for development', async (isolated) => {
    const args = ['--host', '127.0.0.1', ...(isolated ? ['--config', 'isolated.config.js'] : [])];
    await app.check(await app.server('vite', args), isolated);
  });

  describe('build', () => {
    beforeAll(async () => {
      const output = await app.tool('vite', ['build', '--outDir', 'vite', '--logLevel', 'warn']);
      // On a busy machine it reports how long its own plugins took.
      expect(output.replace(/\[PLUGIN_TIMINGS\].*?Learn more at \S+\s*/s, '')).toBe('');
    });
    eachIsolation('runs', async (isolated) => app.check(await app.serveFolder('vite', { isolated }), isolated));
  });
});

describe('webpack', () => {
  beforeAll(async () => {
    app.write({ 'src/index.js': MAIN, 'webpack/index.html': pageWith('<script src="main.js"></script>') });
    const output = await app.tool('webpack', ['--mode', 'production', '--output-path', 'webpack']);
    // It warns of any asset above 244 KiB, as the binaries are.
    expect(output).not.toMatch(/WARNING in (?!asset size limit|webpack performance)/);
  });
  eachIsolation('runs', async (isolated) => app.check(await app.serveFolder('webpack', { isolated }), isolated));
});

describe('esbuild', () => {
  beforeAll(async () => {
    const configure = `import { configure } from 'weftnn';
      configure({ wasmUrl: '/weftnn/engine', workerUrl: '/weftnn/worker.js' });`;
    app.write({
      'configured.js': configure + MAIN,
      'esbuild/index.html': pageWith('<script type="module" src="configured.js"></script>'),
    });
    cpSync(join(app.dir, 'node_modules/weftnn/dist'), join(app.dir, 'esbuild/weftnn'), { recursive: true });
    const args = ['configured.js', '--bundle', '--minify', '--format=esm', '--outdir=esbuild', '--log-level=warning'];
    expect(await app.run(npmTool('esbuild'), args)).toBe('');
  });
  eachIsolation('runs', async (isolated) => app.check(await app.serveFolder('esbuild', { isolated }), isolated));
});

eachIsolation('a script tag imports it from another origin', async (isolated) => {
  const cdn = await app.serveFolder('node_modules/weftnn', { headers: { 'Access-Control-Allow-Origin': '*' } });
  try {
    const script = MAIN.replace(/'weftnn(.*)'/g, `'${cdn.url}/dist$1/index.js'`);
    app.write({ 'tag/index.html': pageWith(`<script type="module">${script}</script>`) });
    await app.check(await app.serveFolder('tag', { isolated }), isolated);
  } finally {
    await cdn.close();
  }
});
