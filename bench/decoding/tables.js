// Each of these measures one table. `open(name)` gives a host, and `models` are `{ name, size, file }`.
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { perplexities } from '../../tests/generate/perplexity.js';
import { serve } from '../../tests/support/browser.js';
import { MAIN_HOST } from '../hosts/hosts.js';
import { llama, transformers, weftnn, wllama } from './entrants.js';
import { LONG, race, ratioOf, speedOf } from './race.js';

const THREADS = [1, 2];
const PARTS = ['promptMs', 'tokenMs'];
const times = (ratio) => `${ratio.toFixed(2)}×`;
const speed = (entry, part) => speedOf(entry, part).toFixed(speedOf(entry, part) < 20 ? 1 : 0);
const versus = (ours, theirs, part) => [speed(ours, part), speed(theirs, part), times(ratioOf(ours, theirs, part))];
const megabytes = (bytes) => (bytes / 1e6).toFixed(0);

async function native({ open, models, rounds }) {
  const host = await open(MAIN_HOST);
  const lines = [];
  for (const { name, file } of models) {
    for (const threads of THREADS) {
      const entries = await race([weftnn(host, file, threads), await llama(host, file, threads)], { rounds });
      lines.push([name, `${threads}`, ...PARTS.flatMap((part) => versus(...entries, part))]);
    }
  }
  return { header: ['File', 'Threads', 'Prompt', 'llama.cpp', 'Ratio', 'Token', 'llama.cpp', 'Ratio'], lines };
}

async function long({ open, models, rounds }) {
  const host = await open(MAIN_HOST);
  const lines = [];
  for (const { name, file } of models.filter(({ type }) => type === 'Q4_0')) {
    for (const threads of THREADS) {
      const ours = [undefined, 'float16'].map((kvCache) => weftnn(host, file, threads, { kvCache }));
      const [full, half, theirs] = await race([...ours, await llama(host, file, threads)], { rounds, length: LONG });
      const [halfSpeed, , halfRatio] = versus(half, theirs, 'tokenMs');
      lines.push([name, `${threads}`, ...versus(full, theirs, 'tokenMs'), halfSpeed, halfRatio]);
    }
  }
  return { header: ['File', 'Threads', 'Token', 'llama.cpp', 'Ratio', 'With a float16 cache', 'Ratio'], lines };
}

async function chromium({ open, models, rounds }) {
  const host = await open('chromium');
  const lines = [];
  for (const { name, size, file } of models.filter(({ type }) => type === 'Q4_0')) {
    for (const threads of THREADS) {
      const peers = { wllama: await wllama(host, file, threads) };
      if (size === '135M') peers['transformers.js'] = await transformers(host, threads);
      const entrants = [weftnn(host, file, threads), ...Object.values(peers)];
      // The peers take many seconds for a turn.
      const [ours, ...theirs] = await race(entrants, { rounds: Math.min(rounds, 3) });
      for (const [i, peer] of Object.keys(peers).entries()) {
        lines.push([name, `${threads}`, peer, ...PARTS.flatMap((part) => versus(ours, theirs[i], part))]);
      }
    }
  }
  return { header: ['File', 'Threads', 'Peer', 'Prompt', "Peer's", 'Ratio', 'Token', "Peer's", 'Ratio'], lines };
}

async function hosts({ open, models: [{ file }], rounds }) {
  const lines = [];
  for (const name of ['node22', 'chromium', 'firefox', 'webkit']) {
    const host = await open(name);
    const entries = await race([weftnn(host, file, 1), weftnn(await open(MAIN_HOST), file, 1)], { rounds });
    lines.push([host.title, ...PARTS.flatMap((part) => versus(...entries, part))]);
  }
  return { header: ['Host', 'Prompt', 'Node 26', 'Ratio', 'Token', 'Node 26', 'Ratio'], lines };
}

async function secondThread({ open, models, rounds }) {
  const lines = [];
  for (const name of [MAIN_HOST, 'chromium']) {
    const host = await open(name);
    for (const model of models.filter(({ type }) => type === 'Q4_0')) {
      const entries = await race([weftnn(host, model.file, 2), weftnn(host, model.file, 1)], { rounds });
      lines.push([host.title, model.name, ...PARTS.flatMap((part) => versus(...entries, part))]);
    }
  }
  return { header: ['Host', 'File', 'Prompt', 'On one thread', 'Gain', 'Token', 'On one thread', 'Gain'], lines };
}

async function sampling({ open, models: [{ file }], rounds }) {
  const person = {
    name: { type: 'string' },
    age: { type: 'integer' },
    hobbies: { type: 'array', items: { type: 'string' } },
  };
  const items = { type: 'object', properties: person, required: Object.keys(person) };
  const ways = {
    'top-p 0.9 at temperature 1': { temperature: 1, topP: 0.9, seed: 1 },
    'a schema for a list of people': { schema: { type: 'array', items, minItems: 5 } },
  };
  const greedy = weftnn(await open(MAIN_HOST), file, 1);
  const others = Object.values(ways).map((options) => ({ ...greedy, sampling: options }));
  const [plain, ...entries] = await race([greedy, ...others], { rounds: 4 * rounds });
  const cost = (entry) => `${(100 * (ratioOf(plain, entry, 'tokenMs') - 1)).toFixed(1)}%`;
  return {
    header: ['Sampling', 'More time than a greedy token'],
    lines: Object.keys(ways).map((way, i) => [way, cost(entries[i])]),
  };
}

async function memory({ open, models }) {
  const host = await open(MAIN_HOST);
  const lines = [];
  for (const { name, file } of models) {
    const server = await serve({ routes: { '/model.gguf': { file } } });
    const cache = mkdtempSync(join(tmpdir(), 'weftnn-'));
    try {
      const entrants = [
        weftnn(host, file, 2),
        weftnn(host, `${server.url}/model.gguf`, 2, { cache }),
        await llama(host, file, 2),
      ];
      const peaks = (await race(entrants, { rounds: 1 })).map(({ peakBytes }) => peakBytes);
      lines.push([name, ...[statSync(file).size, ...peaks].map(megabytes)]);
    } finally {
      await server.close();
      rmSync(cache, { recursive: true });
    }
  }
  return { header: ['File', 'Its size', 'From disk', 'On a first download', 'llama.cpp'], lines };
}

async function perplexity({ models }) {
  const lines = [];
  for (const { name, file } of models) {
    const { ours, theirs } = await perplexities(file);
    lines.push([name, ours.toFixed(3), theirs.toFixed(3), `${(100 * (ours / theirs - 1)).toFixed(2)}%`]);
  }
  return { header: ['File', 'weftnn', 'llama.cpp', 'Difference'], lines };
}

export const TABLES = { native, long, chromium, hosts, threads: secondThread, sampling, memory, perplexity };
