// Deep networks for recomputation. `params` has a list of weights for each layer, and `loss(wrap)` puts `wrap`, such as
// `checkpoint`, around each layer.
import { ops } from 'weftnn/ops';
import { rng } from '../support/random.js';

function stack(depth, shapes, inputShape, layer) {
  const random = rng(depth);
  const weight = (shape) => {
    const max = Math.sqrt(3 / shape[0]);
    return random.tensor(shape, 'float32', shape.length > 1 ? { min: -max, max } : { min: 0.5 - max, max: 0.5 + max });
  };
  const loss =
    (wrap = (fn) => fn) =>
    (params, input) =>
      ops.reduceMean(ops.pow(ops.sub(params.reduce(wrap(layer), input), input), 2), { keepdims: 0 });
  return {
    params: Array.from({ length: depth }, () => shapes.map(weight)),
    input: random.tensor(inputShape, 'float32', { min: -1, max: 1 }),
    loss,
  };
}

const dense = (x, w, b) => ops.add(ops.matMul(x, w), b);

export function deepNetwork({ depth, width, batch }) {
  return stack(depth, [[width, width], [width]], [batch, width], (x, [w, b]) => ops.tanh(dense(x, w, b)));
}

export function convolutional({ depth, channels, size }) {
  const layer = (x, [w]) => ops.tanh(ops.mul(ops.conv(x, w, { pads: [1, 1, 1, 1] }), 0.4));
  return stack(depth, [[channels, channels, 3, 3]], [2, channels, size, size], layer);
}

/** BERT's layers, as in MiniLM. */
export function encoder({ depth, width, heads, batch, length, dropout = 0 }) {
  const projection = (from, to) => [[from, to], [to]];
  const norm = [[width], [width]];
  const square = projection(width, width);
  const shapes = [
    square,
    square,
    square,
    square,
    norm,
    projection(width, 4 * width),
    projection(4 * width, width),
    norm,
  ];
  const drop = (x) => (dropout > 0 ? ops.dropout(x, dropout, true) : x);
  const split = (x, perm) => ops.transpose(ops.reshape(x, [batch, length, heads, -1]), { perm });
  return stack(depth, shapes.flat(), [batch, length, width], (x, weights) => {
    const [q, k, v, out, first, up, down, second] = shapes.map((_, i) => weights.slice(2 * i, 2 * i + 2));
    const scores = ops.matMul(split(dense(x, ...q), [0, 2, 1, 3]), split(dense(x, ...k), [0, 2, 3, 1]));
    const attention = drop(ops.softmax(ops.mul(scores, Math.sqrt(heads / width))));
    const mixed = ops.transpose(ops.matMul(attention, split(dense(x, ...v), [0, 2, 1, 3])), { perm: [0, 2, 1, 3] });
    const y = ops.layerNormalization(
      ops.add(x, drop(dense(ops.reshape(mixed, [batch, length, width]), ...out))),
      ...first,
    );
    return ops.layerNormalization(ops.add(y, drop(dense(ops.gelu(dense(y, ...up)), ...down))), ...second);
  });
}
