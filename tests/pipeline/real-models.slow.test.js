// Real models in stages give the whole model's results: here, in a pipeline, and in native onnxruntime.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { estimateCosts, partition, pipeline, split } from 'weftnn/pipeline';
import { attempt } from '../../scripts/process.mjs';
import { ensureMiniLm } from '../../scripts/setup/hub.mjs';
import { EXPORTERS, runPython } from '../../scripts/setup/python.mjs';
import { ensureModel } from '../models/catalog.js';
import { encoderFeeds, photographs } from '../models/feeds.js';
import { expectCloseToScale } from '../support/compare.js';
import { loadNative, runNative } from '../support/native.js';
import { loadWeft } from '../support/weft.js';
import { disposeAll, runInTurn } from './stage-models.js';

const CHECK = 'import onnx, sys\nfor path in sys.argv[1:]: onnx.checker.check_model(path, full_check=True)';
const ONE_HOUR = 3_600_000;

const folder = mkdtempSync(join(tmpdir(), 'weftnn-'));
afterAll(() => rmSync(folder, { recursive: true }));

// Each is profiled at one size and run at another.
test.each([
  ['resnet50', (dir) => [photographs(dir, 1), photographs(dir, 2)]],
  ['minilm', (dir) => [encoderFeeds(dir, 1, 16), encoderFeeds(dir, 3, 21)]],
])(
  '%s',
  async (name, feedsOf) => {
    const dir = await ensureModel(name);
    const path = join(dir, 'model.onnx');
    const [sample, feeds] = feedsOf(dir);
    const expected = await runNative(path, feeds);
    const check = async (stages) => {
      expectCloseToScale(await runInTurn(stages, feeds, Object.keys(expected)), expected, 1e-4);
      await disposeAll(stages);
    };

    const whole = await loadWeft(path, { threads: 1 });
    const stages = await split(whole, partition(whole.profile(sample, { runs: 1, warmup: 1 }), { stages: 4 }));
    await whole.dispose();
    const files = stages.map((_, i) => join(folder, `${name}-${i}.onnx`));
    for (const [i, stage] of stages.entries()) await stage.save({ to: files[i] });
    await check(stages);
    await check(await Promise.all(files.map((file) => loadNative(file))));
    await runPython(EXPORTERS, ['-c', CHECK, ...files], folder);

    const fromFile = await split(path, partition(estimateCosts(path), { stages: 2 }));
    const running = await pipeline(fromFile);
    expectCloseToScale(await running.run(feeds), expected, 1e-4);
    await disposeAll([running, ...fromFile]);
  },
  ONE_HOUR,
);

test(
  'the example finds the sentence about food',
  async () => {
    const args = ['examples/pipeline.mjs', '--model', await ensureMiniLm()];
    const { status, output } = await attempt(process.execPath, args, { stdio: 'pipe' });
    expect(output).toMatch(/stage 1: \d+ nodes[\s\S]*lentils/);
    expect(status).toBe(0);
  },
  ONE_HOUR,
);
