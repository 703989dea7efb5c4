// Node's own files: a hub's cache, writers that were killed, and disks that are full.
import { execFile, spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { promisify } from 'node:util';
import { load } from 'weftnn';
import { root } from '../../scripts/process.mjs';
import { expectFailure, withModel } from '../api/support.js';
import { dataOf, modelOf, modelWithData, serveFiles } from './file-server.js';

let folder;
beforeEach(() => {
  folder = fs.mkdtempSync(join(tmpdir(), 'weftnn-files-'));
});
afterEach(() => fs.rmSync(folder, { recursive: true }));

function place(name) {
  fs.mkdirSync(dirname(join(folder, name)), { recursive: true });
  return join(folder, name);
}
const put = (name, content) => fs.writeFileSync(place(name), content);
const link = (name, target) => fs.symlinkSync(relative(dirname(name), target), place(name));
const answer = (source, options = {}) => withModel(source, options, async (model) => (await model.run({})).y.data[0]);

describe("huggingface_hub's cache with shared blobs", () => {
  const SNAPSHOT = 'hub/models--a--b/snapshots/1/onnx';
  const MARKER = 'hub/blobs/.huggingface-shared-blobs';

  /** Small files stay with their repository, and the others move to the shared store. */
  function add(name, content, hash, isShared) {
    const blob = `hub/models--a--b/blobs/${hash}`;
    put(isShared ? `hub/blobs/${hash.slice(0, 2)}/${hash}` : blob, content);
    if (isShared) link(blob, `hub/blobs/${hash.slice(0, 2)}/${hash}`);
    link(`${SNAPSHOT}/${name}`, blob);
  }
  const model = () => join(folder, SNAPSHOT, 'model.onnx');

  test.each([
    [true, true],
    [false, true],
    [true, false],
  ])('loads with the model shared %s and its data shared %s', async (modelIsShared, dataIsShared) => {
    put(MARKER, '1\n');
    add('model.onnx', modelWithData('w.bin'), 'aa11', modelIsShared);
    add('w.bin', dataOf(3), 'bb22', dataIsShared);
    expect(await answer(model())).toBe(3);
  });

  test('is not assumed without its marker', async () => {
    add('model.onnx', modelWithData('w.bin'), 'aa11', true);
    add('w.bin', dataOf(3), 'bb22', true);
    await expectFailure(load(model()), 'invalid-model', /outside the model's folder/);
  });

  test.each(['hub/token', 'hub/other/cc/file', 'elsewhere/blobs/cc/file'])('does not open %s', async (target) => {
    put(MARKER, '1\n');
    add('model.onnx', modelWithData('w.bin'), 'aa11', true);
    put(target, dataOf(3));
    link(`${SNAPSHOT}/w.bin`, target);
    await expectFailure(load(model()), 'invalid-model', /outside the model's folder/);
  });
});

describe('a save', () => {
  const save = (name) => withModel(modelOf(2), {}, (model) => model.save({ to: join(folder, name) }));
  /** Runs `action` in a process that has written its temporary file and is about to rename it. */
  const whileSaving = (action) => `import fs from 'node:fs';
    import { syncBuiltinESMExports } from 'node:module';
    fs.fsyncSync = () => { ${action} };
    syncBuiltinESMExports();
    const { load } = await import('weftnn');
    const model = await load(${JSON.stringify(join(folder, 'source.onnx'))}, { threads: 1 });
    await model.save({ to: ${JSON.stringify(join(folder, 'first.weft'))} });`;
  const temporaryFiles = () => fs.readdirSync(folder).filter((name) => name.endsWith('.tmp'));
  beforeEach(() => put('source.onnx', modelOf(1)));

  test("removes the temporary file of a process that was killed, and none of the user's", async () => {
    const script = whileSaving("process.kill(process.pid, 'SIGKILL')");
    expect(spawnSync(process.execPath, ['--input-type=module', '-e', script], { cwd: root }).signal).toBe('SIGKILL');
    expect(temporaryFiles()).toHaveLength(1);
    put('notes.tmp', '');
    await save('second.weft');
    expect(fs.readdirSync(folder).sort()).toEqual(['notes.tmp', 'second.weft', 'source.onnx']);
  });

  test('leaves that of a process which is still writing', async () => {
    const script = whileSaving("fs.writeSync(1, 'waiting'); fs.readFileSync(0)");
    const running = promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], { cwd: root });
    await new Promise((resolve) => running.child.stdout.once('data', resolve));
    await save('second.weft');
    running.child.stdin.end();
    await running;
    expect(await answer(join(folder, 'first.weft'))).toBe(1);
  });

  test("removes an unknown writer's only once it has lain untouched", async () => {
    for (const name of ['.weftnn-old.tmp', '.weftnn-new.tmp']) put(name, '');
    fs.utimesSync(join(folder, '.weftnn-old.tmp'), 1e9, 1e9);
    await save('second.weft');
    expect(temporaryFiles()).toEqual(['.weftnn-new.tmp']);
  });
});

test('a newer model that does not fit the disk leaves the cached one', async () => {
  const server = await serveFiles({ '/m.onnx': modelOf(1) });
  const [url, options] = [`${server.url}/m.onnx`, { cache: folder, retries: 0, threads: 1 }];
  try {
    expect(await answer(url, options)).toBe(1);
    server.files['/m.onnx'] = modelOf(2);
    const script = `const model = await (await import('weftnn')).load('${url}', ${JSON.stringify(options)});
      console.log(String((await model.run({})).y.data[0]));`;
    // Under this limit on a file's size, a write fails part of the way through.
    const limited = ['-c', 'ulimit -f 20 && exec "$@"', 'sh', process.execPath, '--input-type=module', '-e', script];
    expect((await promisify(execFile)('sh', limited, { cwd: root })).stdout).toBe('2\n');
    server.down = true;
    expect(await answer(url, options)).toBe(1);
    expect(fs.readdirSync(join(folder, 'v1'))).toHaveLength(1);
  } finally {
    await server.close();
  }
});
