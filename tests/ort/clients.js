// A project with the packed tarball, onnxruntime's best-known clients as published, and models for them.
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { ensureHubModel } from '../../scripts/setup/hub.mjs';
import { ensureModel } from '../models/catalog.js';
import { speech } from '../models/feeds.js';
import { useApp } from '../support/bundled-app.js';

const CLIENTS = { '@huggingface/transformers': '4.3.2', '@ricky0123/vad-web': '0.0.31' };

async function publicFiles(app) {
  const [minilm, int8, gpt2] = await Promise.all(['minilm', 'minilm-int8', 'gpt2'].map(ensureModel));
  const config = await ensureHubModel('minilm-config', 'Xenova/all-MiniLM-L6-v2', { 'config.json': 'config.json' });
  const from = (dir, prefix, names) => Object.fromEntries(names.map((name) => [prefix + name, join(dir, name)]));
  const tokenizer = ['tokenizer.json', 'tokenizer_config.json'];
  const vad = join(app.dir, 'node_modules/@ricky0123/vad-web/dist');
  return {
    ...from(minilm, 'models/minilm/', tokenizer),
    ...from(config, 'models/minilm/', ['config.json']),
    ...from(minilm, 'models/minilm/onnx/', ['model.onnx']),
    'models/minilm/onnx/model_quantized.onnx': join(int8, 'model.onnx'),
    ...from(gpt2, 'models/gpt2/', [...tokenizer, 'config.json', 'generation_config.json']),
    ...from(gpt2, 'models/gpt2/onnx/', ['model.onnx']),
    ...from(vad, '', ['silero_vad_legacy.onnx', 'silero_vad_v5.onnx', 'vad.worklet.bundle.min.js']),
  };
}

/** Adds `inNode(expression, flags?, node?)`, which evaluates it with clients-app.js as `app`. */
export function useClients() {
  const app = useApp('ort-clients', CLIENTS);
  beforeAll(async () => {
    // An alias is resolved from the importing file, so the clients must lie beside weftnn as in a real project.
    for (const name of Object.keys(CLIENTS)) {
      const filter = (path) => basename(path) !== 'node_modules';
      cpSync(join(app.tools, 'node_modules', name), join(app.dir, 'node_modules', name), { recursive: true, filter });
    }
    for (const [name, target] of Object.entries(await publicFiles(app))) {
      const link = join(app.dir, 'public', name);
      mkdirSync(dirname(link), { recursive: true });
      symlinkSync(target, link);
    }
    app.write({
      'app.js': readFileSync(new URL('clients-app.js', import.meta.url)),
      'public/speech.f32': await speech(await ensureModel('piper')),
    });
  }, 3_600_000);

  app.inNode = async (expression, flags = [], node = process.execPath) => {
    app.write({
      'main.js': `import { writeFileSync } from 'node:fs';
        import * as app from './app.js';
        writeFileSync('result.json', JSON.stringify(await (${expression})));`,
    });
    await app.run(node, [...flags, 'main.js']);
    return JSON.parse(readFileSync(join(app.dir, 'result.json'), 'utf8'));
  };

  /** Evaluates an expression in the server's page, which must run weftnn's engine and no other, and closes the server. */
  app.inPage = async (server, expression) => {
    const context = await app.browser.newContext();
    try {
      const problems = [];
      const binaries = new Set();
      await context.route(
        (url) => url.origin !== server.url,
        (route) => problems.push(route.request().url()) && route.abort(),
      );
      context.on('request', (request) => /\.wasm$/.test(request.url()) && binaries.add(basename(request.url())));
      const page = await context.newPage();
      page.on('pageerror', (error) => problems.push(error.message));
      await page.goto(server.url);
      await page.waitForFunction('Boolean(globalThis.app)', undefined, { timeout: 100_000 });
      const result = await page.evaluate(`(async () => (${expression}))()`);
      expect(problems).toEqual([]);
      expect([...binaries]).toEqual([expect.not.stringMatching(/^ort-/)]);
      return result;
    } finally {
      await context.close();
      await server.close();
    }
  };
  return app;
}

export const ENTRY = "import * as app from './app.js'; globalThis.app = app;";
export const ALIAS = { 'onnxruntime-web': 'weftnn/ort', 'onnxruntime-common': 'weftnn/ort' };
