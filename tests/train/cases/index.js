import { checkGradients } from '../finite-differences.js';
import { ELEMENTWISE } from './elementwise.js';
import { MOVEMENT } from './movement.js';
import { PRODUCTS } from './products.js';
import { NORMALIZATION, REDUCTIONS } from './reductions.js';
import { SAMPLING } from './sampling.js';
import { ATTENTION, RECURRENT } from './sequences.js';
import { WINDOWS } from './windows.js';

export const FAMILIES = {
  ELEMENTWISE,
  PRODUCTS,
  WINDOWS,
  REDUCTIONS,
  NORMALIZATION,
  MOVEMENT,
  ATTENTION,
  RECURRENT,
  SAMPLING,
};

/** Declares a test for each case. `isThorough` is told whether a case is the first of its operator. */
export function testCases(isThorough) {
  describe.each(Object.entries(FAMILIES))('%s', (_, cases) => {
    for (const [seed, each] of cases.entries()) {
      const [op, , attributes = {}] = each;
      const thorough = isThorough(cases.find(([other]) => other === op) === each);
      test(`${op}, case ${seed}: ${JSON.stringify(attributes)}`, () => checkGradients(each, seed, thorough));
    }
  });
}
