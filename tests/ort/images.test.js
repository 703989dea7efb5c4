// Tensor's image helpers in Chromium, against onnxruntime-common's.
import { findChromium } from '../../scripts/setup/chromium.mjs';
import { launchChromium, serve } from '../support/browser.js';

const inPage = (module, code) => `import('${module}').then(async ({ Tensor }) => {
  const bytes = Uint8ClampedArray.from({ length: 24 }, (_, i) => (i % 4 === 3 ? 255 : 10 * i));
  const pixels = new ImageData(bytes, 3, 2);
  const translucent = new ImageData(bytes.map((byte, i) => (i % 4 === 3 ? 9 * i : byte)), 3, 2);
  const canvas = Object.assign(document.createElement('canvas'), { width: 3, height: 2 });
  canvas.getContext('2d').putImageData(pixels, 0, 0);
  const url = canvas.toDataURL();
  const img = Object.assign(new Image(), { src: url });
  await img.decode();
  const result = await ${code};
  return { size: result.dims ?? [result.height, result.width], data: Array.from(result.data) };
})`;

(findChromium() ? describe : describe.skip)('Chromium', () => {
  let browser;
  let server;
  let page;
  beforeAll(async () => {
    [browser, server] = await Promise.all([
      launchChromium(),
      serve({ folders: ['dist', 'node_modules/onnxruntime-common'] }),
    ]);
    page = await browser.newPage();
    await page.goto(server.url);
  });
  afterAll(() => Promise.all([browser?.close(), server?.close()]));
  const ours = (code) => page.evaluate(inPage('/dist/ort/index.js', code));

  test.each([
    'Tensor.fromImage(pixels)',
    'Tensor.fromImage(img)',
    'Tensor.fromImage(url)',
    'Tensor.fromImage(await createImageBitmap(pixels), {})',
    `Tensor.fromImage(pixels, { tensorFormat: 'BGR', norm: { mean: [2, 3, 4], bias: [-1, 0, 5] } })`,
    `Tensor.fromImage(pixels, { tensorFormat: 'RGBA', norm: { mean: 2, bias: 1 } })`,
    'Tensor.fromImage(pixels, { resizedWidth: 2, resizedHeight: 1 })',
    'Tensor.fromImage(pixels, { resizedWidth: 6, resizedHeight: 4 })',
    'Tensor.fromImage(pixels, { resizedWidth: 6 })',
    'Tensor.fromImage(img, { resizedWidth: 2, resizedHeight: 4 })',
    'Tensor.fromImage(Object.assign(img, { width: 2, height: 3 }))',
    'Tensor.fromImage(url, { resizedWidth: 6, resizedHeight: 4 })',
    'Tensor.fromImage(await createImageBitmap(pixels), { resizedWidth: 6, resizedHeight: 4 })',
    'Tensor.fromImage(translucent)',
    'Tensor.fromImage(translucent, {})',
    `(await Tensor.fromImage(pixels)).toImageData({ format: 'BGR' })`,
    'Tensor.fromImage((await Tensor.fromImage(pixels)).toDataURL({ norm: { mean: 127.5, bias: 0 } }))',
    '(await Tensor.fromImage(pixels)).toImageData()',
    `(await Tensor.fromImage(pixels)).toImageData({ format: 'RGB', norm: { mean: 100, bias: 0.125 } })`,
    'Tensor.fromImage((await Tensor.fromImage(pixels)).toDataURL())',
  ])('%s', async (code) => {
    expect(await ours(code)).toEqual(
      await page.evaluate(inPage('/node_modules/onnxruntime-common/dist/esm/index.js', code)),
    );
  });

  test('goes to channels-last and back', async () => {
    const layout = `{ tensorLayout: 'NHWC' }`;
    expect(await ours(`(await Tensor.fromImage(pixels, ${layout})).toImageData(${layout})`)).toEqual(
      await ours('pixels'),
    );
  });
});
