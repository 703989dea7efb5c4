// Models by name, from a server that stands in for the hub.
import { createHash } from 'node:crypto';
import { clearCache, listCache } from 'weftnn';
import { loadGenerator } from 'weftnn/generate';
import { expectFailure } from '../api/support.js';
import { inContext } from '../support/oracle.js';
import { serveFiles } from '../web/file-server.js';
import { bytesOf, checkpoint, folders, gguf, referenceGreedy } from './tiny.js';

const folder = folders();
const prompt = bytesOf('Hello');
const expected = referenceGreedy(prompt, 5);
const inRepository = (name, files, revision = 'main') =>
  Object.entries(files).map(([file, content]) => [`/owner/${name}/resolve/${revision}/${file}`, Buffer.from(content)]);

let server;
beforeEach(async () => {
  server = await serveFiles(
    Object.fromEntries([
      ...inRepository('checkpoint', checkpoint()),
      ...inRepository('bare', checkpoint({ 'tokenizer.json': undefined })),
      ...inRepository('gguf', { 'tiny.gguf': gguf() }, 'v2'),
    ]),
  );
  process.env.HF_ENDPOINT = server.url;
});
afterEach(() => {
  delete process.env.HF_ENDPOINT;
  delete process.env.HF_TOKEN;
  return server.close();
});

async function answer(source, options) {
  const llm = await loadGenerator(source, options);
  const { tokens } = await llm.complete(prompt, { maxTokens: 5, ignoreEos: true });
  await llm.dispose();
  return tokens;
}

test.each(['hf:owner/checkpoint', 'hf:owner/gguf@v2/tiny.gguf'])(
  '%s is downloaded once, and works offline',
  async (name) => {
    const cache = folder({});
    const progress = [];
    expect(await answer(name, { cache, onProgress: (event) => progress.push(event) })).toEqual(expected);
    expect(progress.at(-1).loaded).toBe(progress.at(-1).total);
    expect(server.sent()).toBeGreaterThan(0);
    expect(await answer(name, { cache })).toEqual(expected);
    expect(server.sent()).toBe(0);
    server.down = true;
    expect(await inContext('offline', () => answer(name, { cache }))).toEqual(expected);
    await clearCache({ cache, url: name });
    expect(await listCache({ cache })).toEqual([]);
  },
);

test('the token of the environment signs in', async () => {
  server.admits = (request) => request.headers.authorization === 'Bearer secret';
  await expectFailure(answer('hf:owner/checkpoint', { cache: false }), 'io', /403/);
  process.env.HF_TOKEN = 'secret';
  expect(await answer('hf:owner/checkpoint', { cache: false })).toEqual(expected);
});

test('a missing tokenizer is reported before the weights are downloaded', async () => {
  await expectFailure(answer('hf:owner/bare', { cache: false }), 'io', /tokenizer\.json/);
  expect(server.log.filter(({ path }) => path.endsWith('.safetensors'))).toEqual([]);
});

test('sha256 covers every file of a checkpoint', async () => {
  const hashes = Object.values(checkpoint()).map((content) => createHash('sha256').update(content).digest('hex'));
  expect(await answer('hf:owner/checkpoint', { cache: false, sha256: hashes })).toEqual(expected);
  for (const i of hashes.keys()) {
    await expectFailure(
      answer('hf:owner/checkpoint', { cache: false, sha256: hashes.toSpliced(i, 1) }),
      'io',
      /SHA-256/,
    );
  }
});

test.each([
  ['hf:owner/absent', 'io', /404/],
  ['hf:owner', 'invalid-input', /hf:OWNER\/NAME/],
  ['hf:owner/checkpoint/../../x', 'invalid-input', /hf:OWNER\/NAME/],
])('%s is refused', (name, code, message) => expectFailure(answer(name, { cache: false }), code, message));
