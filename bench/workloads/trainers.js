// One training step in each library: the batch goes in from JavaScript, and the loss comes back as a number.
import { createRequire } from 'node:module';
import { join } from 'node:path';

/**
 * @typedef {import('weftnn').Tensor} Tensor
 * @typedef {object} Task
 * @property {Tensor[][]} layers a weight and a bias for each. A weight of rank 4 is a 3x3 convolution, which is
 *   followed by ReLU and 2x2 max pooling; one of rank 2 is a dense layer, followed by ReLU unless it is the last
 * @property {{ x: Tensor, labels: Tensor }[]} batches
 * @property {'adam' | 'momentum'} optimizer
 * @property {number} learningRate
 * @property {string} peers the folder in which the other libraries are installed
 * @typedef {(batch: Task['batches'][number]) => number} Step
 */

const CHECKED_STEPS = 5;
const MOMENTUM = 0.9;
const [BETA1, BETA2, EPSILON] = [0.9, 0.999, 1e-8];

const requirePeer = (peers, name) => createRequire(join(peers, 'package.json'))(name);

/** The network, from a library's own layers. */
function forward(layers, x, { convolve, dense, relu }) {
  return layers.reduce((h, [w, b], i) => {
    if (w.shape.length === 4) return convolve(h, w, b);
    return i + 1 < layers.length ? relu(dense(h, w, b)) : dense(h, w, b);
  }, x);
}

/** @type {(task: Task) => Promise<Step>} */
async function weftnn({ layers, optimizer, learningRate }) {
  const { init, ops } = await import('weftnn/ops');
  const { adamW, crossEntropy, sgd, trainer } = await import('weftnn/train');
  await init({ threads: 1 });
  const library = {
    convolve: (h, w, b) =>
      ops.maxPool(ops.relu(ops.conv(h, w, b, { pads: [1, 1, 1, 1] })), { kernel_shape: [2, 2], strides: [2, 2] }),
    dense: (h, w, b) => ops.add(ops.matMul(ops.flatten(h), w), b),
    relu: ops.relu,
  };
  const rule =
    optimizer === 'adam' ? adamW({ learningRate, weightDecay: 0 }) : sgd({ learningRate, momentum: MOMENTUM });
  const training = trainer((params, { x, labels }) => crossEntropy(forward(params, x, library), labels), layers, rule);
  return (batch) => training.step(batch);
}

/** @type {(task: Task) => Promise<Step>} */
async function tfjs({ layers, optimizer, learningRate, peers }) {
  const tf = requirePeer(peers, '@tensorflow/tfjs');
  requirePeer(peers, '@tensorflow/tfjs-backend-wasm');
  tf.enableProdMode();
  if (!(await tf.setBackend('wasm'))) throw new Error('its wasm backend did not start');
  // Its images have their channels last, so filters, and the rows of the dense layer after them, are reordered.
  const reordered = (w, i) => {
    if (w.rank === 4) return w.transpose([2, 3, 1, 0]);
    const before = layers[i - 1]?.[0].shape;
    return before?.length === 4 ? w.reshape([before[0], -1, w.shape[1]]).transpose([1, 0, 2]).reshape(w.shape) : w;
  };
  const of = ({ data, shape }) => tf.tensor(data, shape);
  const params = layers.map(([w, b], i) => [tf.variable(reordered(of(w), i)), tf.variable(of(b))]);
  const library = {
    convolve: (h, w, b) => tf.maxPool(tf.conv2d(h, w, 1, 'same').add(b).relu(), 2, 2, 'valid'),
    dense: (h, w, b) => h.reshape([h.shape[0], -1]).matMul(w).add(b),
    relu: tf.relu,
  };
  const rule =
    optimizer === 'adam'
      ? tf.train.adam(learningRate, BETA1, BETA2, EPSILON)
      : tf.train.momentum(learningRate, MOMENTUM);
  return ({ x, labels }) =>
    tf.tidy(() => {
      const input = x.shape.length === 4 ? of(x).transpose([0, 2, 3, 1]) : of(x);
      const loss = () => {
        const logits = forward(params, input, library);
        return tf.losses.softmaxCrossEntropy(tf.oneHot(of(labels), logits.shape[1]), logits);
      };
      return rule.minimize(loss, true).dataSync()[0];
    });
}

/**
 * Its calls consume their arguments, hence each `.ref`. The whole step is compiled as one function.
 * @type {(task: Task) => Promise<Step>}
 */
async function jax({ layers, optimizer, learningRate, peers }) {
  const { defaultDevice, init, jit, lax, nn, numpy: np, tree, valueAndGrad } = requirePeer(peers, '@jax-js/jax');
  await init('wasm');
  defaultDevice('wasm');
  const library = {
    convolve(h, w, b) {
      const y = nn.relu(lax.conv(h, w, [1, 1], 'SAME').add(b.reshape([-1, 1, 1])));
      const [count, channels, rows, columns] = y.shape;
      return np.max(y.reshape([count, channels, rows / 2, 2, columns / 2, 2]), [3, 5]);
    },
    dense: (h, w, b) => np.matmul(h.reshape([h.shape[0], -1]), w).add(b),
    relu: nn.relu,
  };
  const loss = (params, x, labels) => {
    const logits = forward(params, x, library);
    const [rows, classes] = logits.shape;
    return nn.logSoftmax(logits).mul(nn.oneHot(labels, classes)).sum().div(-rows);
  };
  const updates = {
    momentum([p, m], g) {
      const velocity = m.mul(MOMENTUM).add(g);
      return [p.sub(velocity.ref.mul(learningRate)), velocity];
    },
    adam([p, m, v], g, [first, second]) {
      const mean = m.mul(BETA1).add(g.ref.mul(1 - BETA1));
      const square = v.mul(BETA2).add(np.square(g).mul(1 - BETA2));
      const size = np.sqrt(square.ref.mul(second.ref)).add(EPSILON);
      return [p.sub(mean.ref.mul(first.ref).div(size)), mean, square];
    },
  };
  const step = jit((state, x, labels, corrections) => {
    const params = state.map((layer) => layer.map(([p]) => p.ref));
    const [value, grads] = valueAndGrad(loss)(params, x, labels);
    const next = state.map((layer, i) => layer.map((own, j) => updates[optimizer](own, grads[i][j], corrections)));
    tree.dispose(corrections);
    return [value, next];
  });
  const of = ({ data, shape }) => np.array(data, { shape });
  const moments = (shape) => Array.from({ length: optimizer === 'adam' ? 2 : 1 }, () => np.zeros(shape));
  let state = layers.map((layer) => layer.map((p) => [of(p), ...moments(p.shape)]));
  let count = 0;
  return ({ x, labels }) => {
    count++;
    const corrections = [learningRate / (1 - BETA1 ** count), 1 / (1 - BETA2 ** count)].map((c) => np.array(c));
    const [value, next] = step(state, of(x), of(labels), corrections);
    state = next;
    return value.dataSync()[0];
  };
}

/** A contestant that goes round the batches. Its outputs are the losses of its first steps. */
const contestant = (start) => async (task) => {
  const step = await start(task);
  let count = 0;
  const run = () => step(task.batches[count++ % task.batches.length]);
  const data = Float32Array.from({ length: CHECKED_STEPS }, run);
  return { run, plain: () => ({ losses: { dtype: 'float32', shape: [CHECKED_STEPS], data } }) };
};

export const RUNTIMES = { weftnn: contestant(weftnn), tfjs: contestant(tfjs), jax: contestant(jax) };
