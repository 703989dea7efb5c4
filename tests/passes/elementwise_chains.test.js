import { tensorOf } from '../support/dtypes.js';
import { rng } from '../support/random.js';
import { named, op, optimized } from './expressions.js';

const { Abs, Add, Clip, Div, Elu, Exp, Max, Mul, Neg, Pow, Relu, Sin, Sub, Tanh } = op;
const CHAIN = 'weft.Elementwise';
const inputs = { x: ['n', 7, 601], y: ['n', 7, 601], row: [601], column: [7, 1] };
const shared = Tanh('x');

test.each([
  ['a chain with broadcast operands', Relu(Div(Sub(Mul('x', 'row'), 'column'), 3)), [CHAIN]],
  ['a tree', Sub(Pow(Sin('x'), 2), Clip(Elu('y', { alpha: 0.5 }), -0.25, 2)), [CHAIN]],
  ['a value read twice', Sub(Exp(shared), Mul(shared, 'y')), [CHAIN]],
  ['a value that is also an output', [shared, Neg(Exp(shared))], ['Tanh', CHAIN]],
  ['a small value that would be recomputed', Sub('x', Exp('row')), ['Exp', 'Sub']],
  ['an exponent that adds an axis', Neg(Pow('row', tensorOf([2], [1, 1]))), ['Pow', 'Neg']],
])('%s', async (_, results, expected) => {
  expect(await optimized(results, inputs)).toEqual(expected);
});

test('a kept value ends a chain', async () => {
  const result = Neg(Exp(named('inner', Tanh('x'))));
  expect(await optimized(result, inputs, { load: { keep: ['inner'] } })).toEqual(['Tanh', CHAIN]);
});

test('other types are left alone', async () => {
  expect(await optimized(Neg(Exp('x')), { x: [5] }, { dtype: 'float64' })).toEqual(['Exp', 'Neg']);
});

test('random expressions, past the limits on steps and inputs', async () => {
  const random = rng(3);
  for (let round = 0; round < 12; round++) {
    const values = [Abs('x')];
    const operand = () => random.pick([random.pick(values), random.pick(Object.keys(inputs)), random.float(-1, 1)]);
    for (let step = random.int(2, 30); step > 0; step--) {
      const last = values.at(-1);
      const binary = () => random.pick([Add, Sub, Mul, Max])(...random.shuffle([last, operand()]));
      values.push(random.int(0, 2) === 0 ? random.pick([Tanh, Neg, Abs])(last) : binary());
    }
    await optimized(values.at(-1), inputs, { scale: 1e-4 });
  }
});
