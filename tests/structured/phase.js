// PyTorch's exported atan2 must give a negative real bin the phase that PyTorch does.
import { build, named, op } from '../passes/expressions.js';
import { expectClose } from '../support/compare.js';
import { tensorOf } from '../support/onnx.js';
import { runWeft } from '../support/weft.js';

const { Add, Div } = op;

export const PHASE_CASES = [
  ['float32', 1, 20],
  ['float32', 1, 16],
  ['float16', 10, 20],
];

export async function checkPhase(to, length, options) {
  const samples = Array.from({ length }, (_, i) => (i % 2 ? -1 : -2));
  const spectrum = op.Cast(op.STFT('x', BigInt(length), null, BigInt(length)), { to });
  const [real, imaginary] = [0n, 1n].map((part) =>
    op.Gather(op.Gather(spectrum, [0, length / 2], { axis: 2 }), part, { axis: 3 }),
  );
  const constant = (value) => op.Cast(value, { to });
  const angle = op.Atan(Div(imaginary, real));
  const turned = op.Where(
    op.Greater(imaginary, constant(0)),
    Add(angle, constant(Math.PI)),
    op.Sub(angle, constant(Math.PI)),
  );
  const phase = op.Cast(op.Where(op.Less(real, constant(0)), turned, angle), { to: 1 });
  const { bytes, feeds } = build(
    named('y', phase),
    { x: [1, length] },
    { feeds: { x: tensorOf(samples, [1, length]) } },
  );
  expectClose((await runWeft(bytes, feeds, options)).y, tensorOf([Math.PI, Math.PI], [1, 1, 2]), { rtol: 1e-3 });
}
