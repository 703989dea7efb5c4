// One small app, for each way of shipping it to a browser, and the check that it works there.
import { spawn } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { ensurePackages } from '../../scripts/setup/npm-packages.mjs';
import { launchChromium, serve } from './browser.js';
import { expectCloseToScale } from './compare.js';
import { createProject } from './project.js';
import { bytes, expected, feeds, toJson } from './sample.js';

const BUNDLERS = {
  next: '16.5.3',
  react: '19.3.1',
  'react-dom': '19.3.1',
  vite: '8.4.5',
  webpack: '5.114.2',
  'webpack-cli': '7.3.3',
};

/** Defines `start`, for a module that has imported `load` and `tensor`. */
export const START = `
async function runOnSample(model) {
  const x = await (await fetch('/x.json')).json();
  const { y } = await model.run({ x: tensor(Float32Array.from(x.data), x.shape) });
  return { ...y, data: Array.from(y.data) };
}
function start() {
  globalThis.runModel = async (options) => runOnSample(await load('/model.onnx', options));
}`;

/** Defines `runStages`, for a module that has also imported `estimateCosts`, `partition`, `pipeline` and `split`. */
export const STAGES = `
globalThis.runStages = async () => {
  const plan = await partition(estimateCosts('/model.onnx'), { stages: 1, mode: 'inference' });
  const running = await pipeline(split('/model.onnx', plan));
  return runOnSample(running).finally(() => running.dispose());
};`;

export const pageWith = (script) => `<!doctype html><link rel="icon" href="data:,">${script}`;

/** Sets up, for the calling test file, a project with the tarball and the bundlers installed, and a browser. */
export function useApp(toolset = 'bundlers', morePackages = {}) {
  const app = {};
  let browser;
  let tools;
  beforeAll(async () => {
    tools = await ensurePackages(toolset, { ...BUNDLERS, ...morePackages });
    Object.assign(app, createProject(tools));
    await app.installTarball();
    app.write({ 'public/model.onnx': bytes, 'public/x.json': JSON.stringify(toJson(feeds.x)) });
    browser = await launchChromium(undefined, ['--enable-unsafe-webgpu']);
    Object.assign(app, { browser, tools });
  }, 900_000);
  afterAll(async () => {
    await browser?.close();
    app.remove?.();
  });

  const { NODE_ENV: _, ...inherited } = process.env;
  const env = { ...inherited, NEXT_TELEMETRY_DISABLED: '1' };
  const toolPath = (name) => join(tools, 'node_modules', '.bin', name);

  /** Runs a bundler to its end, and returns what it printed. */
  app.tool = (name, args) => app.run(process.execPath, [toolPath(name), ...args], { env });

  /** Starts a bundler's own server, which is ready when it has printed its address. */
  app.server = (name, args) =>
    new Promise((resolve, reject) => {
      const child = spawn(process.execPath, [toolPath(name), ...args], { cwd: app.dir, env });
      const exited = new Promise((done) => child.on('exit', done));
      let output = '';
      exited.then(() => reject(new Error(`${name} stopped:\n${output}`)));
      for (const stream of [child.stdout, child.stderr]) {
        stream.on('data', (text) => {
          output += stripVTControlCharacters(String(text));
          const url = output.match(/http:\/\/127\.0\.0\.1:\d+(?=\D)/)?.[0];
          if (url) resolve({ url, close: () => child.kill() && exited });
        });
      }
    });

  /** Serves the public files and a folder of the project as a static host would. */
  app.serveFolder = (folder, options) => {
    const routes = {};
    for (const dir of [join(app.dir, 'public'), join(app.dir, folder)]) {
      for (const name of readdirSync(dir, { recursive: true })) routes[`/${name}`] = { file: join(dir, name) };
    }
    return serve({ folders: [], ...options, routes: { ...routes, '/': routes['/index.html'] } });
  };

  /** Runs the model on the server's page, in a worker and on the main thread, and then closes the server. */
  app.check = async (server, isolated) => {
    try {
      for (const worker of [true, false]) await checkPage(browser, server.url, isolated, worker);
    } finally {
      await server.close();
    }
  };
  return app;
}

async function checkPage(browser, url, isolated, worker) {
  const context = await browser.newContext();
  try {
    const page = await context.newPage();
    const errors = [];
    const binaries = new Set();
    context.on('request', (request) => /\.wasm$/.test(request.url()) && binaries.add(basename(request.url())));
    context.on('response', (response) => response.status() >= 400 && errors.push(`${response.url()} is missing`));
    page.on('pageerror', (error) => errors.push(error.message));
    page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
    // A development server compiles the page only now.
    await page.goto(url, { timeout: 250_000 });
    await page.waitForFunction('Boolean(globalThis.runModel)', undefined, { timeout: 100_000 });
    expect(await page.evaluate('crossOriginIsolated')).toBe(isolated);
    const y = await page.evaluate(`runModel(${JSON.stringify({ threads: 2, ...(!worker && { worker }) })})`);
    expect(errors).toEqual([]);
    expectCloseToScale(y, expected.y, 1e-5);
    expect(binaries.size).toBe(1);
    // With isolation, there is one more worker for the engine's second thread.
    expect(page.workers()).toHaveLength(Number(worker) + Number(isolated));
    if (!worker || !(await page.evaluate('Boolean(globalThis.runStages)'))) return;
    expectCloseToScale(await page.evaluate('runStages()'), expected.y, 1e-5);
    // The second is the planner, which a bundler may have renamed.
    expect([errors, binaries.size]).toEqual([[], 2]);
  } finally {
    await context.close();
  }
}
