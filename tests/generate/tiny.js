// A tiny seeded Llama with a byte-level tokenizer, as a checkpoint and as a GGUF file, and its logits by plain loops.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { rng } from '../support/random.js';

export const SPECIAL = ['<|endoftext|>', '<|im_start|>', '<|im_end|>'];
export const END = 2;
export const TEMPLATE =
  "{% if tools %}{{ '<|im_start|>tools\n' + tools | tojson + '<|im_end|>\n' }}{% endif %}" +
  "{% for message in messages %}{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}{% endfor %}" +
  "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}";

// GPT-2 spells each byte as a printable character.
const isPrintable = (byte) => byte > 32 && byte !== 173 && (byte < 127 || byte > 160);
const BYTES = Array.from({ length: 256 }, (_, byte) => byte);
const UNPRINTABLE = BYTES.filter((byte) => !isPrintable(byte));
const MERGES = ['t h', 'th e', 'Ġ the', 'i n', '" :', '" ,', '{ "', '" }', 'e r', 'Ã ©'];
export const TOKENS = [
  ...SPECIAL,
  ...BYTES.map((byte) => String.fromCharCode(isPrintable(byte) ? byte : 256 + UNPRINTABLE.indexOf(byte))),
  ...MERGES.map((merge) => merge.replace(' ', '')),
];

/** One token for each byte. */
export const bytesOf = (text) => [...Buffer.from(text)].map((byte) => byte + SPECIAL.length);

export const tokenizerFiles = (template = TEMPLATE) => ({
  'tokenizer.json': JSON.stringify({
    version: '1.0',
    added_tokens: SPECIAL.map((content, id) => {
      return { id, content, special: true, normalized: false, single_word: false, lstrip: false, rstrip: false };
    }),
    normalizer: null,
    pre_tokenizer: { type: 'ByteLevel', add_prefix_space: false, trim_offsets: true, use_regex: true },
    post_processor: null,
    decoder: { type: 'ByteLevel', add_prefix_space: false, trim_offsets: true, use_regex: true },
    model: { type: 'BPE', vocab: Object.fromEntries(TOKENS.map((token, id) => [token, id])), merges: MERGES },
  }),
  'tokenizer_config.json': JSON.stringify({
    tokenizer_class: 'PreTrainedTokenizerFast',
    eos_token: SPECIAL[END],
    chat_template: template,
  }),
});

const [HIDDEN, WIDE, HEADS, KV_HEADS, LAYERS] = [64, 96, 4, 2, 2];
const HEAD = HIDDEN / HEADS;
export const CONFIG = {
  model_type: 'llama',
  vocab_size: TOKENS.length,
  hidden_size: HIDDEN,
  intermediate_size: WIDE,
  num_attention_heads: HEADS,
  num_key_value_heads: KV_HEADS,
  num_hidden_layers: LAYERS,
  max_position_embeddings: 512,
  rms_norm_eps: 1e-5,
  rope_theta: 1000,
  tie_word_embeddings: true,
  eos_token_id: END,
};

// Its name in a checkpoint and in a GGUF file, and its shape.
const LAYER = [
  ['input_layernorm', 'attn_norm', [HIDDEN]],
  ['self_attn.q_proj', 'attn_q', [HIDDEN, HIDDEN]],
  ['self_attn.k_proj', 'attn_k', [KV_HEADS * HEAD, HIDDEN]],
  ['self_attn.v_proj', 'attn_v', [KV_HEADS * HEAD, HIDDEN]],
  ['self_attn.o_proj', 'attn_output', [HIDDEN, HIDDEN]],
  ['post_attention_layernorm', 'ffn_norm', [HIDDEN]],
  ['mlp.gate_proj', 'ffn_gate', [WIDE, HIDDEN]],
  ['mlp.up_proj', 'ffn_up', [WIDE, HIDDEN]],
  ['mlp.down_proj', 'ffn_down', [HIDDEN, WIDE]],
];
const random = rng(7);
export const WEIGHTS = [
  ['model.embed_tokens', 'token_embd', [TOKENS.length, HIDDEN]],
  ...Array.from({ length: LAYERS }, (_, i) =>
    LAYER.map(([name, gguf, shape]) => [`model.layers.${i}.${name}`, `blk.${i}.${gguf}`, shape]),
  ).flat(),
  ['model.norm', 'output_norm', [HIDDEN]],
].map(([name, gguf, shape]) => {
  // So few bits that bfloat16 and float16 hold each weight exactly.
  const data = random
    .tensor(shape)
    .data.map((x) => (shape.length === 1 ? 1 + Math.round(x * 8) / 32 : Math.round(x * 40) / 128));
  return { name: `${name}.weight`, gguf: `${gguf}.weight`, shape, data };
});

const weight = (name) => WEIGHTS.find((each) => each.name === `${name}.weight`).data;
const dot = (a, b, start = 0) => a.reduce((sum, x, i) => sum + x * b[start + i], 0);

function linear(x, name) {
  const rows = weight(name);
  return Array.from({ length: rows.length / x.length }, (_, row) => dot(x, rows, row * x.length));
}

function normalize(x, name) {
  const factor = (dot(x, x) / x.length + CONFIG.rms_norm_eps) ** -0.5;
  return x.map((value, i) => value * factor * weight(name)[i]);
}

const rotate = (x, position) =>
  x.map((value, i) => {
    const angle = position * CONFIG.rope_theta ** ((-2 * (i % (HEAD / 2))) / HEAD);
    return value * Math.cos(angle) + (i % HEAD < HEAD / 2 ? -x[i + HEAD / 2] : x[i - HEAD / 2]) * Math.sin(angle);
  });

function attend(query, keys, values) {
  return Array.from({ length: HEADS }, (_, head) => {
    const start = Math.floor((head * KV_HEADS) / HEADS) * HEAD;
    const own = query.slice(head * HEAD, (head + 1) * HEAD);
    const scores = keys.map((key) => Math.exp(dot(own, key, start) / Math.sqrt(HEAD)));
    const total = scores.reduce((a, b) => a + b);
    return own.map((_, i) => scores.reduce((sum, score, j) => sum + (score / total) * values[j][start + i], 0));
  }).flat();
}

/** The logits after each token. */
export function referenceLogits(ids) {
  const caches = Array.from({ length: LAYERS }, () => ({ keys: [], values: [] }));
  return ids.map((id, position) => {
    let x = [...weight('model.embed_tokens').subarray(id * HIDDEN, (id + 1) * HIDDEN)];
    const add = (y) => x.map((value, i) => value + y[i]);
    for (const [layer, { keys, values }] of caches.entries()) {
      const at = `model.layers.${layer}`;
      const seen = normalize(x, `${at}.input_layernorm`);
      keys.push(rotate(linear(seen, `${at}.self_attn.k_proj`), position));
      values.push(linear(seen, `${at}.self_attn.v_proj`));
      const query = rotate(linear(seen, `${at}.self_attn.q_proj`), position);
      x = add(linear(attend(query, keys, values), `${at}.self_attn.o_proj`));
      const fed = normalize(x, `${at}.post_attention_layernorm`);
      const up = linear(fed, `${at}.mlp.up_proj`);
      const gated = linear(fed, `${at}.mlp.gate_proj`).map((gate, i) => (up[i] * gate) / (1 + Math.exp(-gate)));
      x = add(linear(gated, `${at}.mlp.down_proj`));
    }
    return linear(normalize(x, 'model.norm'), 'model.embed_tokens');
  });
}

export function referenceGreedy(prompt, count) {
  const ids = [...prompt];
  while (ids.length < prompt.length + count) {
    const logits = referenceLogits(ids).at(-1);
    ids.push(logits.indexOf(Math.max(...logits)));
  }
  return ids.slice(prompt.length);
}

const STORED = {
  F32: (data) => data,
  F16: (data) => new Float16Array(data),
  BF16: (data) => Uint16Array.from(new Uint32Array(data.buffer), (bits) => bits >>> 16),
};
const bufferOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);
const u32 = (value) => bufferOf(Uint32Array.of(value));
const u64 = (value) => bufferOf(BigUint64Array.of(BigInt(value)));

/** `edit` may change the header. */
export function safetensors(weights = WEIGHTS, dtype = 'F32', edit = () => {}) {
  const header = { __metadata__: { format: 'pt' } };
  let offset = 0;
  const bodies = weights.map(({ name, shape, data }) => {
    const body = bufferOf(STORED[dtype](data));
    header[name] = { dtype, shape, data_offsets: [offset, offset + body.length] };
    offset += body.length;
    return body;
  });
  edit(header);
  const text = Buffer.from(JSON.stringify(header));
  return Buffer.concat([u64(text.length), text, ...bodies]);
}

/** The files of the checkpoint, by name. One that `changes` makes undefined is left out. */
export function checkpoint(changes = {}) {
  const files = {
    'config.json': JSON.stringify(CONFIG),
    'model.safetensors': safetensors(),
    ...tokenizerFiles(),
    ...changes,
  };
  return Object.fromEntries(Object.entries(files).filter(([, content]) => content !== undefined));
}

export const GGUF_KEYS = {
  'general.architecture': 'llama',
  'llama.context_length': CONFIG.max_position_embeddings,
  'llama.embedding_length': HIDDEN,
  'llama.feed_forward_length': WIDE,
  'llama.block_count': LAYERS,
  'llama.attention.head_count': HEADS,
  'llama.attention.head_count_kv': KV_HEADS,
  'llama.attention.layer_norm_rms_epsilon': CONFIG.rms_norm_eps,
  'llama.rope.freq_base': CONFIG.rope_theta,
  'tokenizer.ggml.model': 'gpt2',
  'tokenizer.ggml.pre': 'gpt-2',
  'tokenizer.ggml.tokens': TOKENS,
  'tokenizer.ggml.token_type': TOKENS.map((_, id) => (id < SPECIAL.length ? 3 : 1)),
  'tokenizer.ggml.merges': MERGES,
  'tokenizer.ggml.eos_token_id': END,
  'tokenizer.chat_template': TEMPLATE,
};

/** Llama's GGUF files have the two halves of each head of Q and K interleaved. */
function interleaved({ gguf, data }) {
  if (!/attn_[qk]/.test(gguf)) return data;
  const sourceOf = (row) => row - (row % HEAD) + (row % 2) * (HEAD / 2) + ((row % HEAD) >> 1);
  return data.map((_, i) => data[sourceOf(Math.floor(i / HIDDEN)) * HIDDEN + (i % HIDDEN)]);
}

/** Every matrix is a multiple of 1/128, so Q8_0 holds it exactly. */
function asQ8(data) {
  const block = (_, i) => [STORED.F16([1 / 128]), Int8Array.from(data.subarray(32 * i, 32 * i + 32), (x) => x * 128)];
  return Buffer.concat(
    Array.from({ length: data.length / 32 }, block)
      .flat()
      .map(bufferOf),
  );
}

export const ggufTensors = (quantized = false) =>
  WEIGHTS.map((each) => {
    const [data, isQ8] = [interleaved(each), quantized && each.shape.length === 2];
    return { name: each.gguf, shape: each.shape, type: isQ8 ? 8 : 0, bytes: isQ8 ? asQ8(data) : bufferOf(data) };
  });

export function gguf(keys = GGUF_KEYS, tensors = ggufTensors()) {
  const text = (string) => Buffer.concat([u64(Buffer.byteLength(string)), Buffer.from(string)]);
  const typed = (value) => {
    if (Array.isArray(value)) {
      return [9, Buffer.concat([u32(typed(value[0])[0]), u64(value.length), ...value.map((item) => typed(item)[1])])];
    }
    if (typeof value === 'string') return [8, text(value)];
    return Number.isInteger(value) ? [4, u32(value)] : [6, bufferOf(Float32Array.of(value))];
  };
  const padded = (bytes) => Buffer.concat([bytes], Math.ceil(bytes.length / 32) * 32);
  const entries = Object.entries(keys).filter(([, value]) => value !== undefined);
  const head = [Buffer.from('GGUF'), u32(3), u64(tensors.length), u64(entries.length)];
  for (const [key, value] of entries) head.push(text(key), u32(typed(value)[0]), typed(value)[1]);
  let next = 0;
  for (const { name, shape, type, bytes, offset = next } of tensors) {
    head.push(text(name), u32(shape.length), ...shape.toReversed().map(u64), u32(type), u64(offset));
    next += padded(bytes).length;
  }
  return Buffer.concat([Buffer.concat(head), ...tensors.map(({ bytes }) => bytes)].map(padded));
}

/** Returns a function that writes files into a new folder. All are removed after the tests. */
export function folders() {
  const parent = mkdtempSync(join(tmpdir(), 'weftnn-'));
  afterAll(() => rmSync(parent, { recursive: true }));
  return (files) => {
    const dir = mkdtempSync(join(parent, 'model-'));
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(dir, name)), { recursive: true });
      writeFileSync(join(dir, name), content);
    }
    return dir;
  };
}

const int64 = (rows) => ({
  dtype: 'int64',
  shape: [rows.length, rows[0].length],
  data: BigInt64Array.from(rows.flat(), BigInt),
});

/** What a decoder needs to read these rows of tokens from their start. */
export function promptFeeds(model, rows, mask = rows.map((row) => row.map(() => 1))) {
  const pasts = model.inputs.filter(({ name }) => name.startsWith('past_key_values.'));
  const empty = ({ name, shape }) => [
    name,
    { dtype: 'float32', shape: [rows.length, shape[1], 0, shape[3]], data: new Float32Array() },
  ];
  return { input_ids: int64(rows), attention_mask: int64(mask), ...Object.fromEntries(pasts.map(empty)) };
}
