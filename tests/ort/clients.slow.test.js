// transformers.js and vad-web on weftnn/ort, against themselves on onnxruntime in Node.
import { ensureNode } from '../../scripts/setup/runtimes.mjs';
import { pageWith } from '../support/bundled-app.js';
import { expectCloseToScale } from '../support/compare.js';
import { ALIAS, ENTRY, useClients } from './clients.js';

const app = useClients();
const ALL = `{ float: await app.embed('fp32'), int8: await app.embed('q8'), texts: await app.generate(), speech: await app.findSpeech() }`;
const REGISTER = ['--import', 'weftnn/ort/register'];
let expected;

beforeAll(async () => {
  expected = await app.inNode(ALL);
  expect(expected.speech.length).toBeGreaterThan(0);
}, 300_000);

const distance = (a, b) => Math.hypot(...a.data.map((value, i) => value - b.data[i]));

function expectAgreement({ float, int8, texts, speech }) {
  expectCloseToScale(float, expected.float, 1e-4);
  // Rounding to int8 magnifies the last bit of a float, so the measure is what quantising itself costs.
  expect(distance(int8, expected.int8)).toBeLessThan(distance(expected.int8, expected.float));
  expect({ texts, speech }).toEqual({ texts: expected.texts, speech: expected.speech });
}

describe('in Chromium', () => {
  beforeAll(async () => {
    app.write({
      'entry.js': ENTRY,
      'index.html': pageWith('<script type="module" src="/entry.js"></script>'),
      'vite.config.js': `export default { publicDir: false, resolve: { alias: ${JSON.stringify(ALIAS)} } };`,
    });
    await app.tool('vite', ['build', '--outDir', 'vite']);
  });

  test('they embed, generate and find speech as on onnxruntime', async () => {
    expectAgreement(await app.inPage(await app.serveFolder('vite', { isolated: true }), ALL));
  });

  test("transformers.js does so with device: 'webgpu'", async () => {
    const { float, texts, usedGpu } = await app.inPage(await app.serveFolder('vite'), 'app.onGpu(2)');
    expectCloseToScale(float, expected.float, 1e-4);
    expect({ texts, usedGpu }).toEqual({ texts: await app.inNode('app.generate(undefined, 2)'), usedGpu: true });
  }, 600_000);

  test('on a busy page, MicVAD scores its frames as onnxruntime does', async () => {
    const heard = await app.inPage(await app.serveFolder('vite'), 'app.listen(600)');
    const scores = await app.inNode(`app.score(${JSON.stringify(heard)})`);
    expect(Math.max(...scores)).toBeGreaterThan(0.9);
    for (const [i, score] of scores.entries()) expect(Math.abs(heard[i].isSpeech - score)).toBeLessThan(1e-4);
  });
});

describe('in Node, with weftnn/ort/register', () => {
  test('they embed, generate and find speech as on onnxruntime', async () => {
    const { usedWeftnn, ...results } = await app.inNode(
      `{ ...${ALL}, usedWeftnn: (await (await import('weftnn')).memory()).peakBytes > 1e8 }`,
      REGISTER,
    );
    expect(usedWeftnn).toBe(true);
    expectAgreement(results);
  });

  test.each(['20', 'current'])('import and require give the same classes on Node %s', async (version) => {
    const node = version === 'current' ? process.execPath : await ensureNode(20);
    app.write({
      'names.cjs': `(async () => {
        const { Tensor } = await import('weftnn/ort');
        for (const name of ['node', 'common', 'web', 'web/wasm', 'web/webgpu'].map((end) => 'onnxruntime-' + end)) {
          const imported = await import(name);
          console.log([imported, imported.default, require(name)].every((ort) => ort.Tensor === Tensor));
        }
      })();`,
    });
    expect(await app.run(node, [...REGISTER, 'names.cjs'])).toBe('true\n'.repeat(5));
  });
});
