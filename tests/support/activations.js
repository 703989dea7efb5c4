// Quantised activations as models have them. Noise over the whole range never reaches the product of bytes.
import { elementCount, tensorOf } from './dtypes.js';

/** Each gives the distance of element `i` from the zero point. */
export const SPREADS = {
  small: (random) => random.int(-8, 8),
  'small but for outliers': (random) => (random.int(0, 49) === 0 ? random.int(-255, 255) : random.int(-8, 8)),
  'large in bursts': (random, i) => (Math.floor(i / 200) % 3 === 0 ? 63 : random.int(-3, 3)),
  'all alike': () => 32,
  'noise in the last rows': (random, i, count) => (i > count * 0.7 ? random.int(-255, 255) : random.int(-8, 8)),
};

export function activations(random, shape, spread, zero) {
  const count = elementCount(shape);
  const element = (_, i) => Math.min(Math.max(zero + SPREADS[spread](random, i, count), 0), 255);
  return tensorOf(Array.from({ length: count }, element), shape, 'uint8');
}
