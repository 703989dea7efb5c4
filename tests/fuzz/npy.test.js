import { NPY_CASES, npy } from '../support/npy.js';
import { rng } from '../support/random.js';
import { checkNpy, mutateNpy } from './npy.js';

test('damaged .npy files are read whole or refused', () => {
  const random = rng(1);
  let read = 0;
  for (let i = 0; i < 5000; i++) {
    if (checkNpy(mutateNpy(npy(...random.pick(NPY_CASES)), random))) read++;
  }
  expect(read).toBeGreaterThan(300);
});
