// The pages of `npm run examples`, used as a person would, at a phone's width.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureDigits } from '../../scripts/examples/digits.mjs';
import { ensureClassifier } from '../../scripts/examples/resnet.mjs';
import { serveExamples } from '../../scripts/examples/serve-examples.mjs';
import { ensureModel } from '../models/catalog.js';
import { launchChromium } from '../support/browser.js';
import { runNative } from '../support/native.js';
import { decodeTensor, model, node } from '../support/onnx.js';

let browser;
let server;
let page;
let errors;

beforeAll(async () => {
  browser = await launchChromium(undefined, ['--enable-unsafe-webgpu']);
  await ensureModel('resnet50');
}, 1_800_000);
afterAll(() => browser?.close());

beforeEach(async () => {
  server = await serveExamples(0);
  page = await browser.newPage({ viewport: { width: 360, height: 740 } });
  page.setDefaultTimeout(60_000);
  errors = [];
  page.on('pageerror', (error) => errors.push(error.message));
}, 900_000);

afterEach(async () => {
  const width = await page.evaluate('document.documentElement.scrollWidth');
  await page.close();
  await server.close();
  expect(errors).toEqual([]);
  expect(width).toBe(360);
});

const choose = (name, content) =>
  page.setInputFiles('#files', { name, mimeType: 'application/octet-stream', buffer: Buffer.from(content) });
const titles = (list) => page.locator(`#${list} .title`).allTextContents();
const status = (text) => page.locator('#status', { hasText: text }).waitFor();

test('the notes app is installable, and answers after a reload with the server stopped', async () => {
  await page.goto(`${server.url}notes/`);
  await status('No notes yet');
  const devtools = await page.context().newCDPSession(page);
  const { installabilityErrors } = await devtools.send('Page.getInstallabilityErrors');
  expect(installabilityErrors.filter(({ errorId }) => errorId !== 'in-incognito')).toEqual([]);
  await choose('diary.md', 'Invoices are due on Friday.\nThe kitten chased a ball of wool.\nSnow closed the pass.\n');
  await status(/^3 notes/);

  await server.close();
  await devtools.send('Network.clearBrowserCache');
  await page.reload();
  await status(/^3 notes/);
  expect(await page.evaluate('crossOriginIsolated')).toBe(true);
  await page.fill('#query', 'playful cat');
  await status('Searched 3 notes');
  expect((await titles('notes'))[0]).toBe('The kitten chased a ball of wool.');

  await page.getByLabel('Delete this note').first().click();
  await status('Searched 2 notes');
  await page.click('#samples');
  await status('Searched 18 notes');
  expect((await titles('notes'))[0]).toMatch(/^The cat slept/);
});

/** A PNG whose middle, which is all that the page keeps, is these normalised pixels. */
function toPng(planes) {
  const canvas = Object.assign(document.createElement('canvas'), { width: 256, height: 256 });
  const image = new ImageData(224, 224);
  image.data.fill(255);
  planes.forEach((value, i) => {
    const colour = Math.floor(i / 224 ** 2);
    image.data[4 * (i % 224 ** 2) + colour] =
      255 * (value * [0.229, 0.224, 0.225][colour] + [0.485, 0.456, 0.406][colour]);
  });
  canvas.getContext('2d').putImageData(image, 16, 16);
  return canvas.toDataURL().split(',')[1];
}

test("the classifier agrees with PyTorch's export of the same network, and refuses what is no image", async () => {
  const dir = await ensureModel('resnet50');
  const pixels = decodeTensor(readFileSync(join(dir, 'pixels.pb')));
  const { logits } = await runNative(readFileSync(join(dir, 'model.onnx')), { pixels });
  const odds = Array.from(logits.data.subarray(1000), Math.exp);
  const best = Math.max(...odds);
  const labels = JSON.parse(readFileSync(join(await ensureClassifier(), 'labels.json'), 'utf8'));

  await page.goto(`${server.url}classify/`);
  await choose('notes.png', 'not pixels');
  await status('notes.png is not an image');
  const png = await page.evaluate(toPng, Array.from(pixels.data.subarray(pixels.data.length / 2)));
  await choose('flower.png', Buffer.from(png, 'base64'));
  await status('Classified flower.png');
  expect((await titles('guesses'))[0]).toBe(labels[odds.indexOf(best)].split(',')[0]);
  const percent = Number.parseFloat(await page.locator('#guesses .number').first().textContent());
  // The picture's colours were rounded to 8 bits.
  expect(Math.abs(percent - (100 * best) / odds.reduce((a, b) => a + b))).toBeLessThan(2);
});

test('the digits page draws its loss as it trains, reaches 97% on held-out digits, and offers the model', async () => {
  const points = () => page.evaluate(() => document.getElementById('curve').points.length);
  await page.goto(`${server.url}digits/`);
  await status('Training:');
  const early = await points();
  await status('Trained for');
  expect(await points()).toBeGreaterThan(early);
  expect(Number.parseFloat(await page.textContent('#accuracy'))).toBeGreaterThanOrEqual(97);

  const [download] = await Promise.all([page.waitForEvent('download'), page.click('#download')]);
  const firstRow = readFileSync(join(await ensureDigits(), 'digits.csv'), 'utf8').split(/[,\n]/, 65);
  const images = {
    dtype: 'float32',
    shape: [1, 1, 8, 8],
    data: Float32Array.from(firstRow.slice(0, 64), (ink) => ink / 16),
  };
  const { scores } = await runNative(readFileSync(await download.path()), { images });
  expect(scores.data.indexOf(Math.max(...scores.data))).toBe(Number(firstRow[64]));
});

test("the playground shows a model's inputs, graph and profile, with its names as text", async () => {
  const name = '<b id="markup">x</b> & "y"';
  const type = { dtype: 'float32', shape: ['<i>rows</i>', 8] };
  const nodes = [node('Softmax', [name], ['y'], {}, { name })];

  await page.goto(`${server.url}playground/`);
  await choose('page.onnx', '<!doctype html><html></html>');
  await status('HTML');
  await choose('tiny.onnx', model({ nodes, inputs: { [name]: type }, outputs: { y: type } }));
  await status('tiny.onnx: 0 parameters');
  expect(await titles('inputs')).toEqual([name]);

  await page.locator('#graph').waitFor();
  const drawn = await page.evaluate(async () => {
    const svg = await (await fetch(document.getElementById('graph').src)).text();
    const texts = new DOMParser().parseFromString(svg, 'image/svg+xml').querySelectorAll('text');
    return Array.from(texts, (text) => text.textContent);
  });
  expect(drawn).toEqual(expect.arrayContaining([name, 'Softmax']));

  await page.getByLabel('<i>rows</i>').fill('5');
  await page.getByRole('button', { name: 'Profile' }).click();
  await page.locator('#summary', { hasText: 'ms a run' }).waitFor();
  expect(await titles('profile')).toEqual(['Softmax']);
  expect(await page.locator('#markup, i').count()).toBe(0);
});

test('the GPU race prints a table', async () => {
  await page.goto(`${server.url}gpu/`);
  await status('Ready, on');
  for (const id of ['minilm', 'resnet50']) await page.uncheck(`#${id}`);
  await page.click('text=Measure');
  await page.locator('#status', { hasText: 'Done' }).waitFor({ timeout: 500_000 });
  expect(await page.inputValue('#results')).toMatch(
    /software, not a GPU.*\| MobileNetV2 +\| [\d.]+ +\| [\d.]+ +\| [\d.]+×/s,
  );
}, 600_000);
