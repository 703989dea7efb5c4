import { expectClose } from '../support/compare.js';
import { float, model, node } from '../support/onnx.js';
import { checkOp, runNative, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

const random = rng(7);

test.each([
  [{}, [2, 3, 4], [4, 5]],
  [{ transA: 1, alpha: float(0.5) }, [2, 4, 3], [2, 4, 5]],
  [{ transB: 1 }, [3, 4], [2, 5, 4]],
  [{ transBatchA: 1, transBatchB: 1, transB: 1 }, [3, 2, 4], [5, 2, 4]],
])('FusedMatMul with %j', (attributes, a, b) =>
  checkOp('com.microsoft.FusedMatMul', [random.tensor(a), random.tensor(b)], attributes),
);

test.each([[[2]], [[2, 12]]])(
  'DynamicQuantizeLSTM with scales %j is an LSTM on the dequantised weights',
  async (scaleShape) => {
    const quantised = (inputs) => {
      const levels = random.tensor([2, inputs, 12], 'int8', { min: -100, max: 100 });
      const scale = random.tensor(scaleShape, 'float32', { min: 0.002, max: 0.01 });
      const zero = random.tensor(scaleShape, 'int8', { min: -5, max: 5 });
      const data = Float32Array.from(levels.data, (_, i) => {
        const [direction, column, row] = [Math.floor(i / inputs / 12), Math.floor(i / inputs) % 12, i % inputs];
        const at = scaleShape.length === 1 ? direction : direction * 12 + column;
        return (levels.data[(direction * inputs + row) * 12 + column] - zero.data[at]) * scale.data[at];
      });
      return { levels, scale, zero, real: { dtype: 'float32', shape: [2, 12, inputs], data } };
    };
    const [w, r] = [quantised(5), quantised(3)];
    const inputs = { x: random.tensor([4, 2, 5]) };
    const lstm = (op, names, initializers) =>
      model({
        nodes: [node(op, names, ['y'], { hidden_size: 3, direction: 'bidirectional' })],
        inputs,
        initializers,
        outputs: { y: { dtype: 'float32', shape: [4, 2, 2, 3] } },
      });
    const names = ['x', 'w', 'r', '', '', '', '', '', 'ws', 'wz', 'rs', 'rz'];
    const weights = { w: w.levels, r: r.levels, ws: w.scale, wz: w.zero, rs: r.scale, rz: r.zero };
    const actual = await runWeft(lstm('com.microsoft.DynamicQuantizeLSTM', names, weights), inputs);
    const expected = await runNative(lstm('LSTM', ['x', 'w', 'r'], { w: w.real, r: r.real }), inputs);
    expectClose(actual.y, expected.y, { rtol: 1e-4, atol: 1e-5 });
  },
);
