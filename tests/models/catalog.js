// Real models by name. Each is downloaded or exported into the cache's models/<name>/ when first asked for.
// `node tests/models/catalog.js [NAME...]` prepares some, or all that the tests run, and prints their folders.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { main, root, say } from '../../scripts/process.mjs';
import { cached } from '../../scripts/setup/cache.mjs';
import { ensureHubModel, ensureMiniLm } from '../../scripts/setup/hub.mjs';
import { EXPORTERS, runPython } from '../../scripts/setup/python.mjs';

const PIPER_VOICE = 'en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx';

/** `prepare` may write into the folder, and returns further arguments. Raise `revision` to have a model exported again. */
export function exported(script, { revision = 1, prepare = () => [] } = {}) {
  return (name) =>
    cached(join('models', name), `${script} ${revision}`, async (dir) => {
      mkdirSync(dir, { recursive: true });
      const args = await prepare(dir);
      say(`exporting ${name} into ${dir} (once)`);
      await runPython(EXPORTERS, [join(root, 'tests', 'models', 'export', script), name, dir, ...args], dir);
    });
}

const kokoro = (file) => (name) =>
  ensureHubModel(name, 'onnx-community/Kokoro-82M-v1.0-ONNX', {
    'model.onnx': `onnx/${file}`,
    'tokenizer.json': 'tokenizer.json',
  });

const derivedFrom = (source) => ({ prepare: async () => [await ensureModel(source)] });

async function writeSpeech(dir) {
  const { speech } = await import('./feeds.js');
  writeFileSync(join(dir, 'speech.f32'), await speech(await ensureModel('piper')));
  return [];
}

const TESTED = {
  minilm: ensureMiniLm,
  'minilm-int8': (name) => ensureMiniLm(name, 'model_quantized.onnx'),
  resnet50: exported('vision.py'),
  mobilenetv2: exported('vision.py'),
  piper: (name) =>
    ensureHubModel(name, 'rhasspy/piper-voices', { 'model.onnx': PIPER_VOICE, 'config.json': `${PIPER_VOICE}.json` }),
  kokoro: kokoro('model.onnx'),
  'kokoro-int8': kokoro('model_quantized.onnx'),
  'kokoro-float16': exported('audio.py', derivedFrom('kokoro')),
  'kokoro-int8-float16': exported('audio.py', derivedFrom('kokoro-int8')),
  'smollm2-q4': exported('text.py'),
  'silero-vad': exported('audio.py'),
  'whisper-tiny': exported('audio.py', { prepare: writeSpeech }),
  'sklearn-pipeline': exported('tabular.py'),
  'boosted-classifier': exported('tabular.py'),
  'boosted-regressor': exported('tabular.py'),
  distilbert: exported('text.py'),
  gpt2: exported('text.py'),
  vit: exported('vision.py'),
  'minilm-fused': exported('text.py', derivedFrom('minilm')),
  'minilm-float16': exported('text.py', derivedFrom('minilm')),
  'mobilenetv2-dynamo': exported('vision.py'),
  'distilbert-dynamo': exported('text.py'),
};

/** The models that the tests run. */
export const MODEL_NAMES = Object.keys(TESTED);

const quantized = (source) => exported('quantize.py', derivedFrom(source));

// The benchmark alone runs the rest, which saves the tests from exporting them.
const CATALOG = {
  ...TESTED,
  bert: exported('architectures.py'),
  roberta: exported('architectures.py'),
  't5-encoder': exported('architectures.py'),
  deberta: exported('architectures.py', derivedFrom('minilm')),
  detr: exported('architectures.py'),
  segformer: exported('architectures.py'),
  wav2vec2: exported('architectures.py', { prepare: writeSpeech }),
  'vae-decoder': exported('architectures.py'),
  lstm: exported('architectures.py'),
  'roberta-int8': quantized('roberta'),
  't5-encoder-int8': quantized('t5-encoder'),
  'resnet50-int8': quantized('resnet50'),
  'detr-int8': quantized('detr'),
  'wav2vec2-int8': quantized('wav2vec2'),
  'mobilenetv2-qdq': quantized('mobilenetv2'),
  'resnet50-qdq': quantized('resnet50'),
};

/** Returns the model's folder. */
export function ensureModel(name) {
  if (!Object.hasOwn(CATALOG, name))
    throw new Error(`no model is named ${name}; there are ${Object.keys(CATALOG).join(', ')}`);
  return CATALOG[name](name);
}

await main(import.meta.url, async (names) => {
  for (const name of names.length > 0 ? names : MODEL_NAMES) console.log(await ensureModel(name));
});
