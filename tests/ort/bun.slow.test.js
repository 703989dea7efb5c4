// The alias, preloaded in Bun.
import { ensureBun } from '../../scripts/setup/runtimes.mjs';
import { MODELS } from '../hosts/models.js';
import { createProject } from '../support/project.js';

const project = createProject();
let bun;

beforeAll(async () => {
  bun = await ensureBun();
  await project.installTarball();
}, 900_000);
afterAll(() => project.remove());

test('import and require both give weftnn/ort, which runs a model', async () => {
  project.write({
    'model.onnx': MODELS.scale,
    'required.cjs': `module.exports = ['node', 'common', 'web', 'web/wasm'].map((end) => require('onnxruntime-' + end));`,
    'app.js': `import ort, { InferenceSession, Tensor } from 'onnxruntime-node';
      import * as web from 'onnxruntime-web/webgpu';
      import * as ours from 'weftnn/ort';
      import required from './required.cjs';
      const session = await InferenceSession.create('model.onnx');
      const { y } = await session.run({ x: new Tensor('float32', [1, 2, 3]) });
      console.log(y.data.join(), String([ort, web, ...required].every((each) => each.Tensor === ours.Tensor)));`,
  });
  const output = await project.run(bun, ['--no-install', '--preload', 'weftnn/ort/register', 'app.js']);
  expect(output).toBe('-2,-6,-12 true\n');
});
