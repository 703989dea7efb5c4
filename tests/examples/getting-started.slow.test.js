// The recipes of docs/getting-started.md, as they are written, from the tarball and the hub.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { ensureClassifier } from '../../scripts/examples/resnet.mjs';
import { root } from '../../scripts/process.mjs';
import { SETUP_TIMEOUT } from '../models/both.js';
import { ensureModel } from '../models/catalog.js';
import { savedTensor, speech } from '../models/feeds.js';
import { useApp } from '../support/bundled-app.js';
import { runNative } from '../support/native.js';

jest.setTimeout(SETUP_TIMEOUT);

const app = useApp('recipes', {
  '@huggingface/tokenizers': '0.2.0',
  '@huggingface/transformers': '4.3.2',
  wavefile: '11.0.0',
});
const page = readFileSync(join(root, 'docs', 'getting-started.md'), 'utf8');
const fromTools = (name) => createRequire(join(app.tools, 'package.json'))(name);
const node = (...args) =>
  app.run(process.execPath, args, { env: { ...process.env, WEFTNN_CACHE: join(app.dir, 'cache') } });

// Each block names its file in a comment on its first line.
beforeAll(() => {
  const blocks = page.matchAll(/```\w+\n((?:\/\/|<!--) (\S+).*?)```/gs);
  app.write(Object.fromEntries(Array.from(blocks, ([, code, name]) => [name, code])));
});

test('embed text', async () => {
  const [near, far] = (await node('embed.js')).split('\n').map(Number.parseFloat);
  expect(near).toBeGreaterThan(0.5);
  expect(far).toBeLessThan(0.2);
});

test('classify an image', async () => {
  const [dir, classifier] = [await ensureModel('resnet50'), await ensureClassifier()];
  const pixels = savedTensor(dir, 'pixels');
  const logits = (await runNative(join(dir, 'model.onnx'), { pixels })).logits.data.subarray(1000);
  const flower = pixels.data.subarray(pixels.data.length / 2);
  const rgb = Uint8ClampedArray.from(flower, (_, i) => {
    const colour = i % 3;
    return (
      255 *
      (flower[colour * 224 ** 2 + Math.floor(i / 3)] * [0.229, 0.224, 0.225][colour] + [0.485, 0.456, 0.406][colour])
    );
  });
  const labels = readFileSync(join(classifier, 'labels.json'), 'utf8');
  app.write({
    // Lossless, whatever its name says, so that the oracle's pixels are the same.
    'photo.jpg': await fromTools('sharp')(Buffer.from(rgb), { raw: { width: 224, height: 224, channels: 3 } })
      .png()
      .toBuffer(),
    'classifier.onnx': readFileSync(join(classifier, 'model.onnx')),
    'labels.json': labels,
  });
  expect((await node('classify.js')).trim()).toBe(JSON.parse(labels)[logits.indexOf(Math.max(...logits))]);
});

test('chat', async () => expect(await node('chat.js')).toMatch('Paris'));

test('transcribe speech', async () => {
  const wave = new (fromTools('wavefile').WaveFile)();
  wave.fromScratch(1, 16000, '32f', await speech(await ensureModel('piper')));
  wave.toBitDepth('16');
  app.write({ 'speech.wav': wave.toBuffer() });
  expect(await node('--import', 'weftnn/ort/register', 'transcribe.js')).toMatch(/weather is very nice today/);
});

test('ship it offline', async () => {
  await app.tool('vite', ['build']);
  const [site, tab] = [await app.serveFolder('dist'), await app.browser.newPage()];
  await tab.goto(site.url);
  await tab.getByText('Ready for x').waitFor();
  await site.close();
  await (await tab.context().newCDPSession(tab)).send('Network.clearBrowserCache');
  await tab.reload();
  expect(await tab.getByText('Ready for x').innerText()).toBe('Ready for x');
});
