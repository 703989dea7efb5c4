import { expectClose } from '../support/compare.js';
import { tensorOf } from '../support/onnx.js';
import { checkOp, inContext } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { runOperator } from '../support/wide.js';

const random = rng(34);

/** The definition: a sum over every value of every letter. */
function bruteForce(terms, output, inputs, sizes) {
  const shape = output.map((letter) => sizes[letter]);
  const result = new Float64Array(shape.reduce((a, b) => a * b, 1));
  const offset = (letters, dims, at) => letters.reduce((sum, letter, i) => sum * dims[i] + (at[letter] % dims[i]), 0);
  const visit = ([letter, ...rest], at) => {
    if (letter) {
      for (let i = 0; i < sizes[letter]; i++) visit(rest, { ...at, [letter]: i });
    } else {
      result[offset(output, shape, at)] += inputs.reduce(
        (product, { data, shape: dims }, i) => product * Number(data[offset(terms[i], dims, at)]),
        1,
      );
    }
  };
  visit(Object.keys(sizes), {});
  return tensorOf(result, shape, inputs[0].dtype);
}

test.each(['float32', 'float64', 'int32', 'int64'])('random equations of %s', async (dtype) => {
  for (let i = 0; i < 60; i++) {
    const terms = Array.from({ length: random.int(1, 4) }, () =>
      Array.from({ length: random.int(0, 4) }, () => random.pick([...'abcdE'])),
    );
    const sizes = Object.fromEntries(terms.flat().map((letter) => [letter, random.int(1, 4)]));
    const output = random.shuffle(Object.keys(sizes)).slice(random.int(0, 3));
    // A later operand may broadcast a letter of the first.
    const inputs = terms.map((letters, k) => {
      const own = k > 0 && terms[0].length > 0 && random.bool() ? { ...sizes, [terms[0][0]]: 1 } : sizes;
      return random.tensor(
        letters.map((letter) => own[letter]),
        dtype,
        dtype.startsWith('int') ? { min: -4, max: 4 } : {},
      );
    });
    const equation = `${terms.map((letters) => letters.join(''))}->${output.join('')}`;
    await inContext(equation, async () =>
      expectClose(await runOperator('Einsum', inputs, { equation }), [bruteForce(terms, output, inputs, sizes)]),
    );
  }
});

test.each([
  ['ba', [2, 3]],
  ['aB,Bc', [2, 3], [3, 4]],
  ['ii', [3, 3]],
  ['...ij, ...jk', [2, 1, 3, 4], [1, 5, 4, 2]],
  ['i...j,j->...i', [2, 3, 4, 5], [5]],
  ['...ii -> ...i', [2, 3, 3]],
  ['bhqd,bhkd->bhqk', [2, 3, 17, 8], [2, 3, 13, 8]],
  ['ij,jk->ik', [2, 0], [0, 3]],
])('%s', (equation, ...shapes) =>
  checkOp(
    'Einsum',
    shapes.map((shape) => random.tensor(shape)),
    { equation },
  ),
);

test('capitals come first in an implicit output', async () => {
  const x = random.tensor([2, 3]);
  expectClose(await runOperator('Einsum', [x], { equation: 'aB' }), await checkOp('Transpose', [x]));
});

test('ellipses of different ranks broadcast', async () => {
  const inputs = [random.tensor([2, 5, 3, 4]), random.tensor([5, 4, 2])];
  expectClose(await runOperator('Einsum', inputs, { equation: '...ij,...jk->...ik' }), await checkOp('MatMul', inputs));
});

test.each([
  ['ij,jk', /2 terms for 1 inputs/],
  ['i', /does not fit/],
  ['ii', /has size 3/],
  ['ij->k', /new or repeated/],
  ['ij->ii', /new or repeated/],
  ['i..j', /cannot read/],
  ['ij->i->j', /cannot read/],
])('refuses %s', (equation, message) =>
  expect(runOperator('Einsum', [random.tensor([2, 3])], { equation })).rejects.toThrow(message),
);

test.each([[[1, 1]], [[5, 5]], [[2, 3, 7, 7]]])('Det of %j', (shape) => checkOp('Det', [random.tensor(shape)]));

test('Det pivots, and finds a singular matrix', async () =>
  expectClose(await runOperator('Det', [tensorOf([0, 2, 3, 0, 0, 1, 0, 2], [2, 2, 2])]), [tensorOf([-6, 0])]));
