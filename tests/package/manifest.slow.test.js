// Two outside opinions on the packed tarball's package.json and types.
import { join } from 'node:path';
import { ensurePackages } from '../../scripts/setup/npm-packages.mjs';
import { createProject } from '../support/project.js';

const project = createProject();
let lint;

beforeAll(async () => {
  const tools = await ensurePackages('package-linters', { publint: '0.3.25', '@arethetypeswrong/cli': '0.18.5' });
  const tarball = await project.installTarball();
  lint = (name, ...args) => project.run(join(tools, 'node_modules', '.bin', name), [...args, tarball]);
}, 900_000);
afterAll(project.remove);

test('publint has nothing to say', async () => expect(await lint('publint', 'run', '--strict')).toMatch('All good'));

// It fails on any problem. The profile leaves out `require`, as the package is ES modules only.
test('the types resolve as the code does, for ES modules', async () =>
  expect(await lint('attw', '--profile', 'esm-only')).toMatch(/bundler.*🟢/));
