// The classifier, the digits, the playground and the GPU race.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureDigits } from '../../scripts/examples/digits.mjs';
import { ensureClassifier } from '../../scripts/examples/resnet.mjs';
import { gguf } from '../generate/tiny.js';
import { SETUP_TIMEOUT } from '../models/both.js';
import { ensureModel } from '../models/catalog.js';
import { runNative } from '../support/native.js';
import { decodeTensor, graph, model, node } from '../support/onnx.js';
import { fileOf, useVisitor } from './visitor.js';

const visitor = useVisitor();
const { open, choose, titles, sees, press } = visitor;
let page;

beforeAll(() => ensureModel('resnet50'), SETUP_TIMEOUT);
beforeEach(() => {
  ({ page } = visitor);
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

  visitor.refuse(/model\.onnx/);
  await open('classify');
  await sees('404');
  const png = await page.evaluate(toPng, Array.from(pixels.data.subarray(pixels.data.length / 2)));
  await choose('flower.png', Buffer.from(png, 'base64'));
  visitor.intercept = undefined;
  await press('Retry');
  await sees('Classified flower.png');
  expect((await titles('guesses'))[0]).toBe(labels[odds.indexOf(best)].split(',')[0]);
  const percent = Number.parseFloat(await page.locator('#guesses .number').first().textContent());
  // The picture's colours were rounded to 8 bits.
  expect(Math.abs(percent - (100 * best) / odds.reduce((a, b) => a + b))).toBeLessThan(2);
  await choose('notes.png', 'not pixels');
  await sees('notes.png is not an image');
  expect([await titles('guesses'), await page.isVisible('#photo')]).toEqual([[], false]);
});

test('the digits page draws its loss as it trains, reaches 97% on held-out digits, and offers the model', async () => {
  const points = () => page.evaluate(() => document.getElementById('curve').points.length);
  await open('digits');
  await sees('Training:');
  await press('Stop');
  await sees('Stopped');
  expect(await visitor.focused()).toBe('Train again');
  await page.keyboard.press('Enter');
  await sees('Training:');
  const early = await points();
  await sees('Trained for');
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

  await open('playground');
  await choose('page.onnx', '<!doctype html><html></html>');
  await sees('HTML');
  await choose('tiny.onnx', model({ nodes, inputs: { [name]: type }, outputs: { y: type } }));
  await sees('tiny.onnx: 0 parameters');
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

  await page.getByLabel('<i>rows</i>').fill('6');
  expect([await titles('profile'), await page.innerText('#summary')]).toEqual([[], expect.stringMatching(/made-up/)]);
  await choose('damaged.onnx', 'not a model');
  await page.locator('#status.failed').waitFor();
  expect(await page.isVisible('#model')).toBe(false);
});

/** Whether the part of the graph that is in view has any ink. Runs in the page. */
function showsInk() {
  const [view, image] = ['drawing', 'graph'].map((id) => document.getElementById(id));
  const context = new OffscreenCanvas(view.clientWidth, view.clientHeight).getContext('2d');
  context.drawImage(image, -view.scrollLeft, -view.scrollTop, image.width, image.height);
  const { data } = context.getImageData(0, 0, view.clientWidth, view.clientHeight);
  // The colour inside a node.
  return data.some((red, i) => i % 4 === 0 && red === 0xee && data[i + 1] === 0xf0);
}

test("MiniLM's graph stays in view and can be searched, and a new file takes over from a long profile", async () => {
  await open('playground');
  await press('Try MiniLM');
  await page.locator('#graph').waitFor();
  for (const share of [0.2, 0.4, 0.6, 0.8, 1]) {
    await page.locator('#drawing').evaluate((view, down) => view.scrollTo({ top: down * view.scrollHeight }), share);
    await page.waitForFunction(showsInk, undefined, { polling: 200 });
  }
  await page.fill('#find', 'softmax');
  await sees(/^1 of \d+: Softmax/, 'layout');
  await press('Next');
  await sees(/^2 of/, 'layout');
  const [view, marker] = [await page.locator('#drawing').boundingBox(), await page.locator('#marker').boundingBox()];
  expect(Math.abs(marker.y + marker.height / 2 - view.y - view.height / 2)).toBeLessThan(20);

  await page.getByLabel('batch_size').fill('64');
  await page.getByLabel('sequence_length').fill('512');
  await press('Profile');
  await sees('Profiling', 'summary');
  await choose('tiny.gguf', gguf());
  await sees(/tiny.gguf: [\d,]+ parameters/);
  await press('Profile');
  await sees('ms a run on the CPU', 'summary');
  await page.selectOption('#device', 'GPU');
  await sees(/tiny.gguf: [\d,]+ parameters/);
  await press('Profile');
  await sees('ms a run on the GPU', 'summary');
});

test('the playground takes weights from a folder by their name, and asks for them if they are missing', async () => {
  const type = { dtype: 'float32', shape: [4] };
  const main = graph({ nodes: [node('Add', ['x', 'w'], 'y')], inputs: { x: type }, outputs: { y: type } });
  const externalData = [{ key: 'location', value: 'weights/w.bin' }];
  main.initializer = [{ name: 'w', dims: [4], dataType: 1, dataLocation: 1, externalData }];
  const [bytes, weights] = [model({ graph: main }), new Uint8Array(16)];
  await open('playground');
  await page.setInputFiles('#files', [fileOf('w.bin', weights), fileOf('both.onnx', bytes)]);
  await sees('both.onnx: 4 parameters');
  await choose('alone.onnx', bytes);
  await sees('alone.onnx keeps weights in weights/w.bin: drop or choose that file too');
  await choose('w.bin', weights);
  await sees('alone.onnx: 4 parameters');
});

test('the GPU race prints a table', async () => {
  await open('gpu');
  await sees('Ready, on');
  for (const id of ['minilm', 'resnet50']) await page.uncheck(`#${id}`);
  await press('Measure');
  await page.locator('#status', { hasText: 'Done' }).waitFor({ timeout: 500_000 });
  expect(await page.inputValue('#results')).toMatch(
    /software, not a GPU.*\| MobileNetV2 +\| [\d.]+ +\| [\d.]+ +\| [\d.]+×/s,
  );
});
