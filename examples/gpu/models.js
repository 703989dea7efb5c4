// The architectures of well-known models, spelled as their usual exporters spell them.

/** @typedef {import('./builder.js').Builder} Builder */

/** @param {number[]} values @param {number[]} shape */
export const int64 = (values, shape) => ({ dtype: 'int64', shape, data: BigInt64Array.from(values, BigInt) });

/** @param {number} count @param {number} vocabulary */
export const someTokens = (count, vocabulary) => Array.from({ length: count }, (_, i) => (i * 7919 + 101) % vocabulary);

/** A BERT, as PyTorch exports it. @param {Builder} b */
function encoder(b, { layers, width, heads, batch, tokens }) {
  const vocabulary = 30522;
  const type = { dtype: 'int64', shape: ['batch', 'tokens'] };
  const [ids, mask] = ['input_ids', 'attention_mask'].map((name) => b.graph.addInput(name, type));
  const linear = (x, from, to) =>
    b.op('Add', [b.op('MatMul', [x, b.weight([from, to], from ** -0.5)]), b.weight([to], 0.1)]);
  const normalize = (x) => b.op('LayerNormalization', [x, b.weight([width], 0.1, 1), b.weight([width], 0.1)]);
  const split = (x, perm) =>
    b.op('Transpose', [b.op('Reshape', [linear(x, width, width), b.ints(0, 0, heads, width / heads)])], { perm });

  const length = b.op('Shape', [ids], { start: 1 });
  const positions = b.op('Slice', [b.weight([512, width], 1), b.ints(0), length, b.ints(0)]);
  let x = normalize(b.op('Add', [b.op('Gather', [b.weight([vocabulary, width], 1), ids]), positions]));
  const isPadding = b.op('Sub', [b.real(1), b.op('Cast', [b.op('Unsqueeze', [mask, b.ints(1, 2)])], { to: 1 })]);
  const bias = b.op('Mul', [isPadding, b.real(-3.4e38)]);
  for (let layer = 0; layer < layers; layer++) {
    const scores = b.op('MatMul', [split(x, [0, 2, 1, 3]), split(x, [0, 2, 3, 1])]);
    const weights = b.op('Softmax', [b.op('Add', [b.op('Div', [scores, b.real(Math.sqrt(width / heads))]), bias])]);
    const byHead = b.op('Transpose', [b.op('MatMul', [weights, split(x, [0, 2, 1, 3])])], { perm: [0, 2, 1, 3] });
    x = normalize(b.op('Add', [linear(b.op('Reshape', [byHead, b.ints(0, 0, width)]), width, width), x]));
    const wide = b.op('Gelu', [linear(x, width, 4 * width)]);
    x = normalize(b.op('Add', [linear(wide, 4 * width, width), x]));
  }
  b.graph.setOutputs({ y: x });
  const shape = [batch, tokens];
  const feeds = {
    input_ids: int64(someTokens(batch * tokens, vocabulary), shape),
    attention_mask: int64(Array(batch * tokens).fill(1), shape),
  };
  return { feeds };
}

/** `body` gives the last features, and their number. @param {Builder} b */
function classifier(b, batch, body) {
  const shape = [batch, 3, 224, 224];
  const conv = (x, from, to, { size = 1, stride = 1, group = 1, gain = 1 } = {}) => {
    const weights = b.weight([to, from / group, size, size], gain * Math.sqrt((2 * group) / (from * size * size)));
    return b.op('Conv', [x, weights, b.weight([to], 0.05)], {
      group,
      strides: [stride, stride],
      pads: Array(4).fill(size >> 1),
    });
  };
  const [x, features] = body(b.graph.addInput('pixels', { dtype: 'float32', shape }), conv);
  const pooled = b.op('Flatten', [b.op('GlobalAveragePool', [x])]);
  const y = b.op('Gemm', [pooled, b.weight([1000, features], features ** -0.5), b.weight([1000], 0.1)], { transB: 1 });
  b.graph.setOutputs({ y });
  return { feeds: { pixels: b.random(shape, 1) } };
}

/** @param {Builder} b @param {number} batch */
const resnet50 = (b, batch) =>
  classifier(b, batch, (pixels, conv) => {
    const relu = (x) => b.op('Relu', [x]);
    const stem = relu(conv(pixels, 3, 64, { size: 7, stride: 2 }));
    let x = b.op('MaxPool', [stem], { kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1] });
    let channels = 64;
    for (const [stage, blocks] of [3, 4, 6, 3].entries()) {
      const narrow = 64 << stage;
      for (let block = 0; block < blocks; block++) {
        const stride = block === 0 && stage > 0 ? 2 : 1;
        const inner = relu(conv(relu(conv(x, channels, narrow)), narrow, narrow, { size: 3, stride }));
        const shortcut = block === 0 ? conv(x, channels, 4 * narrow, { stride, gain: 0.7 }) : x;
        channels = 4 * narrow;
        x = relu(b.op('Add', [conv(inner, narrow, channels, { gain: 0.3 }), shortcut]));
      }
    }
    return [x, channels];
  });

/** @param {Builder} b */
const mobileNetV2 = (b) =>
  classifier(b, 1, (pixels, conv) => {
    const clip = (x) => b.op('Clip', [x, b.real(0), b.real(6)]);
    const stages = [
      { growth: 1, to: 16, blocks: 1, firstStride: 1 },
      { growth: 6, to: 24, blocks: 2, firstStride: 2 },
      { growth: 6, to: 32, blocks: 3, firstStride: 2 },
      { growth: 6, to: 64, blocks: 4, firstStride: 2 },
      { growth: 6, to: 96, blocks: 3, firstStride: 1 },
      { growth: 6, to: 160, blocks: 3, firstStride: 2 },
      { growth: 6, to: 320, blocks: 1, firstStride: 1 },
    ];
    let x = clip(conv(pixels, 3, 32, { size: 3, stride: 2 }));
    let channels = 32;
    for (const { growth, to, blocks, firstStride } of stages) {
      for (let block = 0; block < blocks; block++) {
        const wide = growth * channels;
        const grown = growth > 1 ? clip(conv(x, channels, wide)) : x;
        const filtered = clip(conv(grown, wide, wide, { size: 3, stride: block === 0 ? firstStride : 1, group: wide }));
        const y = conv(filtered, wide, to, { gain: 0.6 });
        x = block > 0 ? b.op('Add', [y, x]) : y;
        channels = to;
      }
    }
    return [clip(conv(x, channels, 1280)), 1280];
  });

/** A Llama with 4-bit weights, as onnxruntime-genai exports it. It gives the logits of the last token. @param {Builder} b */
function decoder(b, { layers, width, wide, heads, kvHeads }) {
  const [vocabulary, headSize, block, context] = [49152, 64, 32, 2048];
  const linear = (x, K, N) => {
    const inputs = [
      x,
      b.nibbles([N, K / block, block / 2]),
      b.weight([N * (K / block)], 0.01 / Math.sqrt(K), 0.2 / Math.sqrt(K)),
    ];
    return b.op('com.microsoft.MatMulNBits', inputs, { K, N, bits: 4, block_size: block });
  };
  const addAndNormalize = (x, skip) => {
    const options = { outputs: ['', null, null, ''], attributes: { epsilon: 1e-5 } };
    const { outputs } = b.graph.addNode(
      'com.microsoft.SkipSimplifiedLayerNormalization',
      [x, skip, b.weight([width], 0.1, 1)],
      options,
    );
    return [outputs[3], outputs[0]];
  };
  const table = (wave) => {
    const pairs = headSize / 2;
    const angle = (_, i) => wave(Math.floor(i / pairs) * 1e5 ** (-(i % pairs) / pairs));
    return b.graph.addConstant({
      dtype: 'float32',
      shape: [context, pairs],
      data: Float32Array.from({ length: context * pairs }, angle),
    });
  };

  const ids = b.graph.addInput('input_ids', { dtype: 'int64', shape: [1, 'tokens'] });
  const lengths = [
    b.graph.addInput('last_keys', { dtype: 'int32', shape: [1] }),
    b.graph.addInput('total_length', { dtype: 'int32', shape: [] }),
  ];
  const tables = [table(Math.cos), table(Math.sin)];
  const outputs = {};
  const carry = {};
  let x = b.op('Gather', [b.weight([vocabulary, width], 1), ids]);
  let normalized = b.op('SimplifiedLayerNormalization', [x, b.weight([width], 0.1, 1)]);
  for (let layer = 0; layer < layers; layer++) {
    const names = ['key', 'value'].map((kind) => `${layer}.${kind}`);
    const pasts = names.map((name) =>
      b.graph.addInput(`past.${name}`, { dtype: 'float32', shape: [1, kvHeads, 'past', headSize] }),
    );
    const packed = linear(normalized, width, (heads + 2 * kvHeads) * headSize);
    const [attended, ...presents] = b.graph.addNode(
      'com.microsoft.GroupQueryAttention',
      [packed, null, null, ...pasts, ...lengths, ...tables],
      {
        outputs: 3,
        attributes: { num_heads: heads, kv_num_heads: kvHeads, do_rotary: 1 },
      },
    ).outputs;
    names.forEach((name, i) => {
      outputs[`present.${name}`] = presents[i];
      carry[`present.${name}`] = `past.${name}`;
    });
    [x, normalized] = addAndNormalize(x, linear(attended, heads * headSize, width));
    const gate = linear(normalized, width, wide);
    const gated = b.op('Mul', [b.op('Mul', [gate, b.op('Sigmoid', [gate])]), linear(normalized, width, wide)]);
    [x, normalized] = addAndNormalize(x, linear(gated, wide, width));
  }
  const last = b.op('Slice', [normalized, b.ints(-1), b.ints(context), b.ints(1)]);
  b.graph.setOutputs({ y: linear(last, width, vocabulary), ...outputs });
  return {
    carry,
    vocabulary,
    emptyCache: { dtype: 'float32', shape: [1, kvHeads, 0, headSize], data: new Float32Array() },
  };
}

/** @type {{ id: string, title: string, describe: (builder: Builder) => object }[]} */
export const MODELS = [
  {
    id: 'minilm',
    title: 'MiniLM, 128 tokens',
    describe: (b) => encoder(b, { layers: 6, width: 384, heads: 12, batch: 1, tokens: 128 }),
  },
  {
    id: 'distilbert',
    title: 'DistilBERT, 8 × 256 tokens',
    describe: (b) => encoder(b, { layers: 6, width: 768, heads: 12, batch: 8, tokens: 256 }),
  },
  { id: 'mobilenetv2', title: 'MobileNetV2', describe: mobileNetV2 },
  { id: 'resnet50', title: 'ResNet-50', describe: (b) => resnet50(b, 1) },
  { id: 'resnet50-batch', title: 'ResNet-50, 16 images', describe: (b) => resnet50(b, 16) },
  {
    id: 'decoder',
    title: '4-bit SmolLM2-135M',
    describe: (b) => decoder(b, { layers: 30, width: 576, wide: 1536, heads: 9, kvHeads: 3 }),
  },
];
