// npm clones the last commit, installs its development packages and builds it.
import { pathToFileURL } from 'node:url';
import { root } from '../../scripts/process.mjs';
import { expectCloseToScale } from '../support/compare.js';
import { createProject } from '../support/project.js';
import { bytes, expected, feeds, toJson } from '../support/sample.js';

const BUILD_MS = 1_800_000;

const APP = `
import { load, tensor } from 'weftnn';
const x = ${JSON.stringify(toJson(feeds.x))};
const model = await load('model.onnx');
const { y } = await model.run({ x: tensor(Float32Array.from(x.data), x.shape) });
console.log(JSON.stringify({ ...y, data: Array.from(y.data) }));
`;

const project = createProject();
afterAll(project.remove);

test(
  'installing from a Git URL builds a package that runs',
  async () => {
    project.write({ 'app.js': APP, 'model.onnx': bytes });
    const commit = (await project.run('git', ['-C', root, 'rev-parse', 'HEAD'])).trim();
    const url = `git+${pathToFileURL(root)}#${commit}`;
    await project.run('npm', ['install', url, '--no-audit', '--no-fund'], { timeout: BUILD_MS });
    expectCloseToScale(JSON.parse(await project.run(process.execPath, ['app.js'])), expected.y, 1e-5);
  },
  BUILD_MS,
);
