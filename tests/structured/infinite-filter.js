// A transposed convolution has no padding for an infinite weight to meet.
import { model, node } from '../support/onnx.js';
import { checkModel } from '../support/oracle.js';
import { rng } from '../support/random.js';

/** `constants` names the tensors that are not fed. */
export async function checkInfiniteFilter(constants, load) {
  const random = rng(3);
  const tensors = {
    x: random.tensor([2, 4, 3, 5]),
    w: random.tensor([4, 3, 3, 3]),
    b: random.tensor([6]),
    skip: random.tensor([2, 6, 6, 11]),
  };
  tensors.w.data[0] = Infinity;
  tensors.w.data[98] = -Infinity;
  const nodes = [
    node('ConvTranspose', ['x', 'w', 'b'], ['spread'], { group: 2, strides: [2, 2], pads: [1, 0, 0, 0] }),
    node('Add', ['spread', 'skip'], ['sum']),
    node('LeakyRelu', ['sum'], ['y']),
  ];
  const pick = (isConstant) =>
    Object.fromEntries(Object.entries(tensors).filter(([name]) => constants.includes(name) === isConstant));
  const feeds = pick(false);
  await checkModel(model({ nodes, inputs: feeds, outputs: ['y'], initializers: pick(true) }), feeds, {
    atol: 1e-5,
    load,
  });
}
