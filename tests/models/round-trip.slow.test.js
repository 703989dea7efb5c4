import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { hold, importModel, scope } from 'weftnn/ops';
import { readAll, start } from '../eager/support.js';
import { expectClose, expectCloseToScale } from '../support/compare.js';
import { tensorOf } from '../support/dtypes.js';
import { inContext, loadWeft, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { SETUP_TIMEOUT, using } from './both.js';
import { ensureModel, MODEL_NAMES } from './catalog.js';
import { emptyCache, tokenFeeds } from './decoding.js';
import { encoderFeeds, int64, kokoroFeeds, photographs, piperFeeds, savedTensor } from './feeds.js';

jest.setTimeout(SETUP_TIMEOUT);

const scratch = mkdtempSync(join(tmpdir(), 'weftnn-round-trip-'));
afterAll(() => rmSync(scratch, { recursive: true }));

const decoding = (model) => ({ ...tokenFeeds(model, [11, 257, 4000], 0), ...emptyCache(model) });

// By the name of one of the model's inputs. The first that it has counts.
const FEEDS = {
  encoder_hidden_states: (_, model) => ({ ...decoding(model), encoder_hidden_states: rng(1).tensor([1, 1500, 384]) }),
  'past_key_values.0.key': (_, model) => decoding(model),
  style: (dir) => kokoroFeeds(dir),
  token_type_ids: (dir) => encoderFeeds(dir, 2, 9),
  input_ids: (dir) => encoderFeeds(dir, 2, 9, { tokenTypes: false }),
  pixels: (dir) => photographs(dir, 1),
  input_features: (dir) => ({ input_features: savedTensor(dir, 'features') }),
  scales: piperFeeds,
  sr: () => ({
    input: rng(2).tensor([1, 576]),
    state: tensorOf(new Float32Array(256), [2, 1, 128]),
    sr: int64([16000], []),
  }),
  X: (dir) => ({ X: savedTensor(dir, 'rows') }),
};

function feedsFor(dir, model) {
  const key = Object.keys(FEEDS).find((input) => model.inputs.some((info) => info.name === input));
  return FEEDS[key](dir, model);
}

const FILES = { 'whisper-tiny': ['encoder_model.onnx', 'decoder_model_merged.onnx'] };
const CASES = MODEL_NAMES.flatMap((name) => (FILES[name] ?? ['model.onnx']).map((file) => [name, file]));

describe.each([true, false])('with optimize %s', (optimize) => {
  test.each(CASES)('%s (%s) gives the same results from .weft and from ONNX', async (name, file) => {
    const dir = await ensureModel(name);
    const paths = ['model.weft', 'model.onnx'].map((saved) => join(scratch, saved));
    const { feeds, expected } = await using(loadWeft(join(dir, file), { optimize }), async (model) => {
      const feeds = await feedsFor(dir, model);
      for (const to of paths) await model.save({ to });
      return { feeds, expected: await model.run(feeds) };
    });
    for (const path of paths) {
      await inContext(path, async () =>
        expectClose(await runWeft(path, feeds, { optimize }), expected, { rtol: 0, atol: 0 }),
      );
    }
  });
});

test.each(CASES)('%s (%s) gives the same results as a function of its weights', async (name, file) => {
  const dir = await ensureModel(name);
  const { feeds, expected } = await using(loadWeft(join(dir, file)), async (model) => {
    const feeds = await feedsFor(dir, model);
    return { feeds, expected: await model.run(feeds) };
  });
  await start();
  await using(importModel(join(dir, file)), ({ fn, params }) => {
    // Handles other than the model's own become inputs of the function.
    const copies = () => Object.fromEntries(Object.entries(params).map(([key, value]) => [key, hold(value)]));
    // Rounding to float16 or int8 between operators magnifies the differences between fused and plain kernels.
    const tolerance = /float16|int8|q4/.test(name) ? 5e-2 : 1e-3;
    expectCloseToScale(
      scope(() => readAll(fn(copies(), feeds))),
      expected,
      tolerance,
    );
  });
});
