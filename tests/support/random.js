// Seeded random test data, so that a failure can be repeated.
import { dtypeInfo, elementCount, tensorOf } from './dtypes.js';

const { floor, imul } = Math;

/** Floats lie in [-1, 1). Integers of up to 8 bits take their whole range, and wider ones stay clear of overflow. */
function defaultRange(dtype) {
  const { float, bits = 8 } = dtypeInfo(dtype);
  if (float) return { min: -1, max: 1 };
  if (dtype === 'bool') return { min: 0, max: 1 };
  return dtype.startsWith('int')
    ? { min: -(2 ** (bits - 1)), max: 2 ** (bits - 1) - 1 }
    : { min: 0, max: 2 ** bits - 1 };
}

export function rng(seed) {
  // A Weyl sequence through MurmurHash3's finaliser: neighbouring seeds give unrelated streams.
  let state = imul(seed, 0x2545f491);
  const next = () => {
    state = (state + 0x9e3779b9) | 0;
    let z = imul(state ^ (state >>> 16), 0x85ebca6b);
    z = imul(z ^ (z >>> 13), 0xc2b2ae35);
    return ((z ^ (z >>> 16)) >>> 0) / 2 ** 32;
  };
  /** In [min, max). */
  const float = (min = 0, max = 1) => min + next() * (max - min);
  /** In [min, max]: both ends are included. */
  const int = (min, max) => min + floor(next() * (max - min + 1));
  const pick = (list) => list[int(0, list.length - 1)];

  function shuffle(list) {
    const rest = [...list];
    return list.map(() => rest.splice(int(0, rest.length - 1), 1)[0]);
  }

  function tensor(shape, dtype = 'float32', range = {}) {
    const info = dtypeInfo(dtype);
    const { min, max } = { ...defaultRange(dtype), ...range };
    const draw = info.float ? float : int;
    const isDirect = !info.encode && !info.decode && !info.bits && dtype !== 'string';
    const length = elementCount(shape) * (info.parts ?? 1);
    const values = new (isDirect ? info.array : Float64Array)(length);
    for (let i = 0; i < length; i++) values[i] = draw(min, max);
    if (isDirect) return { dtype, shape, data: values };
    return tensorOf(dtype === 'string' ? Array.from(values, (value) => `s${value}`) : values, shape, dtype);
  }

  return { float, int, pick, shuffle, tensor, bool: () => next() < 0.5 };
}
