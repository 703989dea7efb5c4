import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { partition, toDot, toHtml } from 'weftnn/pipeline';
import { root } from '../../scripts/process.mjs';
import { findChromium } from '../../scripts/setup/chromium.mjs';
import { launchChromium, serve } from '../support/browser.js';
import { costNode, graphOf } from './cost-graphs.js';

const NAMES = ['</title></svg><b id="x">bold</b>', `"] n0 -> n9 [a='&lt;\\`, '__proto__', 'w'.repeat(300)];
const GRAPH = {
  nodes: NAMES.map((name) => costNode(name, 1, { description: name, backwardMs: 2, activationBytes: 100 })),
  edges: NAMES.slice(1).map((name, index) => [NAMES[index], name]),
};

test('names stay within their labels in DOT, and each stage has a colour', async () => {
  const lines = (await toDot(GRAPH, partition(GRAPH, { stages: 2 }))).split('\n');
  const nodes = lines
    .slice(2, 6)
    .map((line) => /^ {2}n\d \[label="((?:[^"\\]|\\.)*)", fillcolor="(#\w+)"\];$/.exec(line));
  const firstLine = ([, label]) => /^(?:[^\\]|\\[^n])*/.exec(label)[0].replace(/\\(.)/g, '$1').replaceAll('&amp;', '&');
  expect(nodes.slice(0, 3).map(firstLine)).toEqual(NAMES.slice(0, 3));
  expect(nodes.map(([, , colour]) => colour === nodes[0][2])).toEqual([true, true, false, false]);
  expect(lines.slice(6)).toEqual(['  n0 -> n1;', '  n1 -> n2 [penwidth=3];', '  n2 -> n3;', '}', '']);
});

test('a graph that costs nothing has a report without holes', async () => {
  const free = { nodes: [costNode('a', 0), costNode('b', 0)], edges: [] };
  expect(await toHtml(free, partition(free, { stages: 2 }))).not.toMatch(/NaN|undefined|Infinity|null/);
});

(findChromium() ? describe : describe.skip)('in Chromium', () => {
  let browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  test('the report shows names as text, fetches nothing, and fits a phone', async () => {
    const page = await browser.newPage({ viewport: { width: 360, height: 700 } });
    const requests = [];
    page.on('request', (request) => requests.push(request.url()));
    await page.setContent(await toHtml(GRAPH, partition(GRAPH, { stages: 2, bandwidth: 1e6 }), { title: NAMES[0] }));
    const described = NAMES.map((name) => `${name} (${name})`);
    expect(await page.title()).toBe(NAMES[0]);
    expect(await page.locator('li').allTextContents()).toEqual(described);
    expect(await page.locator('svg title').allTextContents()).toEqual(
      expect.arrayContaining(described.map((name) => `${name}: 3 ms`)),
    );
    expect(await page.locator('b, script').count()).toBe(0);
    await page.locator('summary').last().click();
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    expect(requests).toEqual([]);
  });

  // A development build has no scripts for the web.
  (existsSync(join(root, 'dist/engine/web.js')) ? test : test.skip)(
    'a page with a strict CSP plans with the planner alone, from wasmUrl',
    async () => {
      const server = await serve({
        headers: { 'Content-Security-Policy': "script-src 'self' 'wasm-unsafe-eval'" },
        routes: { '/elsewhere/planner.wasm': { file: join(root, 'dist/engine/planner.wasm') } },
      });
      try {
        const page = await browser.newPage();
        await page.goto(server.url);
        const plan = await page.evaluate(`(async () => {
        (await import('/dist/index.js')).configure({ wasmUrl: '/elsewhere' });
        return (await import('/dist/pipeline/index.js')).partition(${JSON.stringify(graphOf('a b c d'))}, { stages: 2 });
      })()`);
        expect(plan.bottleneckMs).toBe(2);
        expect(server.requests.filter((path) => path.endsWith('.wasm'))).toEqual(['/elsewhere/planner.wasm']);
      } finally {
        await server.close();
      }
    },
  );
});
