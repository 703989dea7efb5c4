// What the benchmark runs.
import { encoderFeeds, kokoroFeeds, photographs, piperFeeds, savedTensor } from '../tests/models/feeds.js';
import { sameSound, within } from './workloads/checks.js';
import { addRelu, addReluOfFeeds, decoderFeeds, matMul, quantized, real, synthetic } from './workloads/work.js';

/**
 * @typedef {object} Row
 * @property {string} id
 * @property {string} title
 * @property {() => Promise<{ path: string, feeds: object, check?: Row['check'] }>} prepare
 * @property {(actual: object, expected: object) => void} check throws unless outputs agree with native onnxruntime's
 * @property {'speed' | 'busy' | 'coldStart' | 'responsiveness'} [kind] what is measured; by default, speed
 * @property {string} [onlyIn] the one host that can run it
 * @property {'eager' | 'traced'} [api] weftnn calls operators, where its peers run the model
 * @property {number} [target] the speed over onnxruntime-web that we aim for on one thread
 * @property {boolean} [apart] not a whole model's work, and so left out of the mean
 * @property {boolean} [tflite] LiteRT.js runs it too
 */

const photograph = (dir) => photographs(dir, 1);
const tokens = (count) => (dir) => encoderFeeds(dir, 1, count, { tokenTypes: false });
const passage = (dir) => encoderFeeds(dir, 1, 128);
const savedInput = (dir) => ({ x: savedTensor(dir, 'x') });

// Where activations are rounded to 8 bits, a difference in the last bit of one moves it a whole step, and that spreads.
const ROUNDED_ACTIVATIONS = within(0.1);

const FLOAT = [
  { id: 'resnet50', title: 'ResNet-50', target: 2, tflite: true, prepare: real('resnet50', photograph) },
  {
    id: 'mobilenetv2',
    title: 'MobileNetV2 (seeded)',
    target: 2.2,
    tflite: true,
    prepare: real('mobilenetv2', photograph),
  },
  { id: 'minilm-float', title: 'MiniLM, 128 tokens', target: 1.7, prepare: real('minilm', passage) },
  { id: 'vit', title: 'ViT-B/16', target: 1.5, prepare: real('vit', photograph) },
  { id: 'distilbert', title: 'DistilBERT, 128 tokens', target: 1.5, prepare: real('distilbert', tokens(128)) },
  {
    id: 'whisper',
    title: 'Whisper-tiny encoder',
    target: 1.5,
    check: within(1e-3),
    prepare: real('whisper-tiny', (dir) => ({ input_features: savedTensor(dir, 'features') }), 'encoder_model.onnx'),
  },
  { id: 'piper', title: 'Piper, one sentence', target: 1.5, check: within(1e-3), prepare: real('piper', piperFeeds) },
  { id: 'deberta', title: 'DeBERTa-v3-xsmall, 128 tokens (seeded)', prepare: real('deberta', tokens(128)) },
  { id: 'segformer', title: 'SegFormer-B0, 512×512 (seeded)', prepare: real('segformer', savedInput) },
  { id: 'vae', title: "Stable Diffusion's VAE decoder, 64×64 (seeded)", prepare: real('vae-decoder', savedInput) },
  { id: 'lstm', title: 'BiLSTM, 2×256, 128 steps (seeded)', prepare: real('lstm', savedInput) },
  { id: 'bert-8', title: 'BERT-base, 8 tokens', prepare: real('bert', tokens(8)) },
].map((row) => ({ target: 1.8, check: within(1e-4), ...row }));

const INT8 = [
  { id: 'minilm-int8', title: 'MiniLM, dynamic int8', prepare: real('minilm-int8', passage) },
  { id: 'roberta-int8', title: 'RoBERTa-base, dynamic int8', prepare: quantized('roberta', tokens(128)) },
  { id: 't5-int8', title: 'T5-small encoder, dynamic int8', prepare: quantized('t5-encoder', tokens(128)) },
  { id: 'resnet50-int8', title: 'ResNet-50, dynamic int8', prepare: real('resnet50-int8', photograph) },
  { id: 'detr-int8', title: 'DETR, 320×320, dynamic int8', prepare: quantized('detr', savedInput) },
  { id: 'wav2vec2-int8', title: 'wav2vec2-base, 2 s, dynamic int8', prepare: quantized('wav2vec2', savedInput) },
  {
    id: 'kokoro-int8',
    title: 'Kokoro, two words, dynamic int8',
    check: sameSound,
    prepare: real('kokoro-int8', (dir) => kokoroFeeds(dir, 'ɡˈʊd mˈɔːɹnɪŋ.')),
  },
  { id: 'mobilenetv2-qdq', title: 'MobileNetV2, static int8 (seeded)', prepare: real('mobilenetv2-qdq', photograph) },
  { id: 'resnet50-qdq', title: 'ResNet-50, static int8', prepare: real('resnet50-qdq', photograph) },
].map((row) => ({ target: 1.9, check: ROUNDED_ACTIVATIONS, ...row }));

const Q4 = [
  {
    id: 'q4-prompt',
    title: '4-bit SmolLM2, 64-token prompt',
    target: 4,
    prepare: real('smollm2-q4', decoderFeeds(0, 64)),
  },
  {
    id: 'q4-token',
    title: '4-bit SmolLM2, one token',
    target: 15,
    apart: true,
    prepare: real('smollm2-q4', decoderFeeds(64, 1)),
  },
].map((row) => ({ check: within(1e-3), ...row }));

const MICRO = [
  {
    id: 'matmul',
    title: 'float MatMul 512×1024×1024',
    target: 1.7,
    tflite: true,
    prepare: synthetic('matmul', matMul),
  },
  { id: 'overhead', title: 'two operators (call overhead)', target: 2, prepare: synthetic('add-relu', addRelu) },
  ...['eager', 'traced'].map((api) => ({
    id: api,
    title: `two operators, ${api}`,
    api,
    prepare: synthetic('add-relu-feeds', addReluOfFeeds),
  })),
].map((row) => ({ apart: true, check: within(1e-4), ...row }));

const SPEED = [...FLOAT, ...INT8, ...Q4, ...MICRO];
const speedRow = (id) => SPEED.find((row) => row.id === id);

const BUSY = [
  { ...speedRow('minilm-float'), id: 'busy-minilm', kind: 'busy' },
  { ...speedRow('mobilenetv2'), id: 'busy-mobilenetv2', kind: 'busy' },
  { ...speedRow('q4-token'), id: 'busy-token', kind: 'busy' },
];

/** @type {Row[]} */
export const ROWS = [
  ...SPEED,
  ...BUSY,
  { ...speedRow('minilm-float'), id: 'cold-start', kind: 'coldStart' },
  { ...speedRow('resnet50'), id: 'responsiveness', kind: 'responsiveness', onlyIn: 'chromium' },
];

/** @type {Record<string, Row[]>} */
export const GROUPS = {
  core: ['matmul', 'resnet50', 'mobilenetv2', 'minilm-float', 'minilm-int8'].map(speedRow),
  float: FLOAT,
  int8: INT8,
  q4: Q4,
  micro: MICRO,
  speed: SPEED,
  busy: BUSY,
  all: ROWS,
};

/**
 * @param {string[]} filters each a row, a group, or else a regular expression
 * @returns {Row[]}
 */
export function selectRows(filters) {
  const rowsOf = (filter) => {
    const named = ROWS.find(({ id }) => id === filter);
    if (named) return [named];
    if (Object.hasOwn(GROUPS, filter)) return GROUPS[filter];
    const rows = ROWS.filter(({ id }) => new RegExp(filter, 'i').test(id));
    if (rows.length === 0) throw new Error(`no row matches ${filter}; --help lists them`);
    return rows;
  };
  return [...new Set(filters.flatMap(rowsOf))];
}
