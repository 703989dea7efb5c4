// A small model for tests of hosts rather than of operators, with enough work in it to be shared between threads.
import { runNative } from './native.js';
import { model, node } from './onnx.js';
import { rng } from './random.js';

const random = rng(1);

export const feeds = { x: random.tensor([96, 256]) };

export const bytes = model({
  nodes: [
    node('MatMul', ['x', 'w'], ['product']),
    node('Add', ['product', 'b'], ['sum']),
    node('Relu', ['sum'], ['y']),
  ],
  inputs: feeds,
  initializers: { w: random.tensor([256, 192]), b: random.tensor([192]) },
  outputs: { y: { dtype: 'float32', shape: [96, 192] } },
});

export const expected = await runNative(bytes, feeds);

/** A tensor that survives JSON. */
export const toJson = (tensor) => ({ ...tensor, data: Array.from(tensor.data) });
