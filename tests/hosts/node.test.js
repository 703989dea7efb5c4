import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import * as weftnn from 'weftnn';
import * as stages from 'weftnn/pipeline';
import { root } from '../../scripts/process.mjs';
import { serve } from '../support/browser.js';
import { CHECKS, runCheck } from './checks.js';
import { MODEL_ROUTES, MODELS } from './models.js';

const { load, memory, tensor } = weftnn;
const folder = mkdtempSync(join(tmpdir(), 'weftnn-'));
let server;

beforeAll(async () => {
  server = await serve({ routes: MODEL_ROUTES });
});
afterAll(() => {
  rmSync(folder, { recursive: true });
  return server.close();
});

describe.each([true, false])('with worker: %s', (worker) => {
  const url = (name) => `${server.url}/models/${name}`;
  test.each(Object.entries(CHECKS))('%s', (_, check) =>
    runCheck(check, { weftnn, stages, url, options: { worker, threads: 2 }, sharesMemory: worker }),
  );
});

describe('the worker', () => {
  const x = tensor([1, 2, 3]);

  test('refuses runSync, and an option that is not a boolean', async () => {
    const model = await load(MODELS.scale, { worker: true });
    expect(() => model.runSync({ x })).toThrow(/runSync .* worker: false/);
    await model.dispose();
    await expect(load(MODELS.scale, { worker: 'yes' })).rejects.toMatchObject({ code: 'invalid-input' });
  });

  test('an abort after the file is read rejects before the worker answers, and its model is freed', async () => {
    const held = await load(MODELS.scale, { worker: true });
    const { liveBytes } = await memory();
    const controller = new AbortController();
    const events = [];
    // The worker reports the whole file, and then loads it without a pause.
    const onProgress = ({ loaded, total }) => {
      if (loaded !== total) return;
      controller.abort('late');
      setImmediate(() => events.push('next task'));
    };
    const options = { worker: true, signal: controller.signal, onProgress };
    await load(`${server.url}/models/sample`, options).catch((reason) => events.push(reason));
    expect(events).toEqual(['late']);
    await (await load(`${server.url}/models/sample`, { worker: true })).dispose();
    expect((await memory()).liveBytes).toBe(liveBytes);
    await held.dispose();
  });

  test('saves to a path and loads from it', async () => {
    const model = await load(MODELS.scale, { worker: true });
    const to = pathToFileURL(join(folder, 'saved.onnx'));
    await model.save({ to });
    const again = await load(to, { worker: true });
    expect([...(await again.run({ x })).y.data]).toEqual([-2, -6, -12]);
    await Promise.all([model.dispose(), again.dispose()]);
  });

  test('gives its memory back with the last model', async () => {
    const [model, other] = await Promise.all([1, 2].map(() => load(MODELS.bytes, { worker: true })));
    await model.run({ x: tensor(new Uint8Array(2 ** 23)) });
    await model.dispose();
    const { heapBytes } = await memory();
    await other.dispose();
    expect(heapBytes - (await memory()).heapBytes).toBeGreaterThan(2 ** 25);
  });
});

describe('a script', () => {
  const entry = (name) => JSON.stringify(pathToFileURL(join(root, 'dist', 'entries', name)));
  const prelude = `import { configure, load, tensor } from ${entry('node.js')};
    const bytes = Uint8Array.of(${MODELS.scale.join()});
    const run = async (model) => (await model.run({ x: tensor([1, 2, 3]) })).y.data.join();`;
  const output = async (script) =>
    (await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script])).stdout.trim();
  const file = (name, text) => {
    writeFileSync(join(folder, name), text);
    return JSON.stringify(join(folder, name));
  };

  test.each([true, false])('exits without dispose, with worker: %s, also from worker_threads', async (worker) => {
    const script = `${prelude} console.log(await run(await load(bytes, { worker: ${worker}, threads: 2 })));`;
    expect(await output(script)).toBe('-2,-6,-12');
    const outer = `import { Worker } from 'node:worker_threads'; new Worker(${file('thread.mjs', script)}, { execArgv: [] });`;
    expect(await output(outer)).toBe('-2,-6,-12');
  });

  test('whose worker dies has its calls rejected, and can load again', async () => {
    const dying = `import { parentPort } from 'node:worker_threads';
      parentPort.on('message', ({ method }) => method === 'plan' && process.exit(3));
      import ${entry('node-worker.js')};`;
    const script = `${prelude}
      configure({ workerUrl: ${file('dying.mjs', dying)} });
      const model = await load(bytes, { worker: true });
      const pending = await Promise.allSettled([model.plan(), run(model)]);
      console.log(...pending.map(({ reason }) => reason.code), await run(model).catch((error) => error.code));
      await model.dispose();
      console.log(await run(await load(bytes, { worker: true })));`;
    expect(await output(script)).toBe('engine-failed engine-failed engine-failed\n-2,-6,-12');
  });

  test("gives the worker configure's wasmUrl", async () => {
    const script = `${prelude}
      configure({ wasmUrl: (name) => 'nowhere/' + name });
      console.log(await load(bytes, { worker: true }).catch((error) => error.message));`;
    expect(await output(script)).toMatch(/cannot start the engine.*nowhere/);
  });
});
