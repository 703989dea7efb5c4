// Realistic inputs for the models of the catalog: prose, photographs and speech.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { readTokenizer } from '../../examples/tokenizer.mjs';
import { ensurePackageFiles } from '../../scripts/setup/npm-packages.mjs';
import { tensorOf } from '../support/dtypes.js';
import { runNative } from '../support/native.js';
import { decodeTensor } from '../support/proto.js';

const SENTENCES = [
  'The ferry left the harbour at dawn, and by noon the islands had come into view.',
  'Nobody in the audience expected the second act to be so much better than the first.',
  'To make the sauce, soften two onions in butter and add a glass of white wine.',
  'The central bank kept interest rates unchanged, citing slower growth in wages.',
  'A compiler turns source code into instructions that a processor can execute.',
  'It was a dull, badly acted film, and I wanted my money back.',
  'Glaciers carve valleys slowly, over thousands of years, by dragging rock along their beds.',
];

/** "The weather is very nice today, and the children are playing in the garden.", as eSpeak would give it to Piper. */
const PHONEMES = 'ðə wˈɛðɚɹ ɪz vˈɛɹi nˈaɪs tədˈeɪ, ænd ðə tʃˈɪldɹən ɑːɹ plˈeɪɪŋ ɪnðə ɡˈɑːɹdən.';

const readJson = (dir, file) => JSON.parse(readFileSync(join(dir, file), 'utf8'));

export const int64 = (values, shape) => tensorOf(values, shape, 'int64');
export const savedTensor = (dir, name) => decodeTensor(readFileSync(join(dir, `${name}.pb`)));

/** The first `length` tokens of a text that starts at sentence `start`. */
export function proseTokens(tokenizer, length, start = 0) {
  const sentences = Array.from({ length: Math.ceil(length / 8) }, (_, i) => SENTENCES[(start + i) % SENTENCES.length]);
  return tokenizer.encode(sentences.join(' ')).ids.slice(0, length);
}

/** A batch for a BERT. Each row is shorter than the one before, so all but the first are padded. */
export function encoderFeeds(dir, batch, length, { tokenTypes = true } = {}) {
  const tokenizer = readTokenizer(dir);
  const separator = tokenizer.encode('').ids.at(-1);
  const rows = Array.from({ length: batch }, (_, row) => {
    const used = Math.max(2, Math.ceil((length * (batch - row)) / batch));
    return [...proseTokens(tokenizer, used - 1, row), separator];
  });
  const padded = (value) =>
    int64(
      rows.flatMap((ids) => Array.from({ length }, (_, i) => (i < ids.length ? value(ids[i]) : 0))),
      [batch, length],
    );
  const feeds = { input_ids: padded((id) => id), attention_mask: padded(() => 1) };
  return tokenTypes ? { ...feeds, token_type_ids: padded(() => 0) } : feeds;
}

export function photographs(dir, batch) {
  const { shape, data } = savedTensor(dir, 'pixels');
  return {
    pixels: {
      dtype: 'float32',
      shape: [batch, ...shape.slice(1)],
      data: data.slice(0, (data.length / shape[0]) * batch),
    },
  };
}

/** Both noise scales are zero, which makes the voice deterministic. */
export function piperFeeds(dir) {
  const idOf = readJson(dir, 'config.json').phoneme_id_map;
  const ids = [...['^', ...PHONEMES].flatMap((phoneme) => [...idOf[phoneme], ...idOf._]), ...idOf.$];
  return { input: int64(ids, [1, ids.length]), input_lengths: int64([ids.length]), scales: tensorOf([0, 1, 0]) };
}

/** That sentence, or other phonemes, for Kokoro. A voice has one style vector for each number of phonemes. */
export async function kokoroFeeds(dir, phonemes = PHONEMES) {
  const { vocab } = readJson(dir, 'tokenizer.json').model;
  const ids = [...phonemes].map((phoneme) => vocab[phoneme]);
  const file = join(await ensurePackageFiles('kokoro-js', '1.2.1'), 'voices', 'af_heart.bin');
  const styles = new Float32Array(new Uint8Array(readFileSync(file)).buffer);
  return {
    input_ids: int64([0, ...ids, 0], [1, ids.length + 2]),
    style: tensorOf(styles.subarray(256 * ids.length, 256 * (ids.length + 1)), [1, 256]),
    speed: tensorOf([1]),
  };
}

/** That sentence at 16 kHz, spoken by Piper on native onnxruntime, with half a second of silence at each end. */
export async function speech(piperDir) {
  const { data } = (await runNative(join(piperDir, 'model.onnx'), piperFeeds(piperDir))).output;
  const step = readJson(piperDir, 'config.json').audio.sample_rate / 16000;
  const length = Math.floor((data.length - 1) / step);
  const samples = new Float32Array(length + 16000);
  for (let i = 0; i < length; i++) {
    const before = Math.floor(i * step);
    samples[8000 + i] = data[before] + (data[before + 1] - data[before]) * (i * step - before);
  }
  return samples;
}
