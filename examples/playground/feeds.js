// Made-up inputs, for a model of which only the signature is known.
import { tensor } from '../weftnn/index.js';

/** @typedef {import('weftnn').ValueInfo} ValueInfo */

const MAX_ELEMENTS = 50_000_000;

/** @type {(input: ValueInfo, dim: string, axis: number) => string} */
const symbolOf = (input, dim, axis) => (dim === '?' ? `${input.name}[${axis}]` : dim);

/** A decoder's mask covers the past tokens and the new ones. */
const isTotal = (dim) => /^(total_sequence_length|past_sequence_length \+ .*)$/.test(dim);

/**
 * The sizes that the model leaves open, each with a first guess from its name and place.
 * @param {readonly ValueInfo[]} inputs
 * @returns {Map<string, number>}
 */
export function openSizes(inputs) {
  const sizes = new Map();
  for (const input of inputs) {
    for (const [axis, dim] of (input.shape ?? []).entries()) {
      if (typeof dim === 'number' || isTotal(dim)) continue;
      const guess = /^past/.test(dim) ? 0 : /channel/.test(dim) ? 3 : /height|width/.test(dim) ? 224 : 32;
      sizes.set(symbolOf(input, dim, axis), axis === 0 || /batch/.test(dim) ? 1 : guess);
    }
  }
  return sizes;
}

/**
 * Integers are 1, which is a valid token, mask and index in most models.
 * @param {readonly ValueInfo[]} inputs
 * @param {Map<string, number>} sizes
 * @returns {import('weftnn').Feeds}
 */
export function makeFeeds(inputs, sizes) {
  const total = (sizes.get('past_sequence_length') ?? 0) + (sizes.get('sequence_length') ?? 1);
  const feedOf = (input) => {
    const { name, dtype, kind } = input;
    if (kind || !input.shape) throw new Error(`cannot make up "${name}": it is not a tensor of known rank`);
    const shape = input.shape.map((dim, axis) =>
      typeof dim === 'number' ? dim : isTotal(dim) ? total : sizes.get(symbolOf(input, dim, axis)),
    );
    const length = shape.reduce((product, dim) => product * dim, 1);
    if (length > MAX_ELEMENTS) throw new Error(`"${name}" would have ${length} elements, too many to make up`);
    const next = dtype.includes('float') ? Math.random : () => ({ string: 'text', bool: false })[dtype] ?? 1;
    return tensor(Array.from({ length }, next), shape, dtype);
  };
  return Object.fromEntries(inputs.filter(({ optional }) => !optional).map((input) => [input.name, feedOf(input)]));
}
