// Inputs that a model is likely to accept, going by their types and by the names that exporters give them.
import { WeftError } from '../base/error.js';
import type { Tensor, Value } from '../base/tensor.js';
import type { ValueInfo } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import { UsageError } from './command.js';
import { cast, isFloat } from './elements.js';
import { seededRandom } from './random.js';

const DEFAULT_SIZE = 16;
const IMAGE_SIZE = 224;
const SIGNAL_SIZE = 512;
const MOST_ELEMENTS = 2 ** 28;

export interface Recipe {
  /** Sizes by symbol, and whole shapes by input. */
  dims: Map<string, number>;
  shapes: Map<string, number[]>;
  seed: number;
  /** Ids are below this. */
  idLimit: number;
}

/** For a dimension whose name says nothing. */
function sizeByPlace({ name, dtype, shape }: ValueInfo, axis: number): number {
  const rank = shape?.length ?? 0;
  // A recurrent state has its batch second.
  if (axis === 0 || (axis === 1 && /^(state|[hc][0n]?)$/i.test(name))) return 1;
  if (isFloat(dtype) && rank === 2) return SIGNAL_SIZE;
  return rank === 4 && axis >= 2 ? IMAGE_SIZE : DEFAULT_SIZE;
}

function sizeOf(symbol: string, dims: Recipe['dims'], fallback: number): number {
  const given = dims.get(symbol);
  if (given !== undefined) return given;
  if (/^\d+$/.test(symbol)) return Number(symbol);
  // Decoders' masks cover the past and the new tokens. Optimum writes "+ 1" for the latter, however many they are.
  const past = dims.get('past_sequence_length') ?? 0;
  if (/^(total_sequence_length|past_sequence_length \+ 1)$/.test(symbol)) {
    return past + (dims.get('sequence_length') ?? DEFAULT_SIZE);
  }
  if (symbol.includes('+'))
    return symbol.split('+').reduce((sum, term) => sum + sizeOf(term.trim(), dims, DEFAULT_SIZE), 0);
  if (/past/i.test(symbol)) return 0;
  if (/batch/i.test(symbol)) return 1;
  if (/channel/i.test(symbol)) return 3;
  if (/height|width/i.test(symbol)) return IMAGE_SIZE;
  return /sequence/i.test(symbol) ? Math.min(fallback, DEFAULT_SIZE) : fallback;
}

/** Settles each symbol the first time that it is met, so that all inputs agree on it. */
function shapeOf(input: ValueInfo, { dims, shapes }: Recipe): number[] {
  const { name, shape } = input;
  const given = shapes.get(name);
  if (given) return given;
  if (!shape) throw new UsageError(`the model does not say what shape "${name}" has: give --shape ${name}=SIZES`);
  return shape.map((dim, axis) => {
    if (typeof dim === 'number') return dim;
    const size = sizeOf(dim, dims, sizeByPlace(input, axis));
    if (dim !== '?') dims.set(dim, size);
    return size;
  });
}

type Role = 'one' | 'real' | 'pixel' | 'zero' | 'position' | 'rate' | 'length' | 'id';

export function roleOf({ name, dtype, shape }: ValueInfo): Role {
  if (/mask/i.test(name)) return 'one';
  if (isFloat(dtype)) return /scale/i.test(name) ? 'one' : 'real';
  if (dtype === 'uint8' && (shape?.length ?? 0) >= 3) return 'pixel';
  if (dtype === 'bool' || /type_id|segment|^sid$|speaker/i.test(name)) return 'zero';
  if (/position/i.test(name)) return 'position';
  if (/^sr$|sampl\w*rate/i.test(name)) return 'rate';
  return /len(gth)?s?$/i.test(name) ? 'length' : 'id';
}

/** Values for these inputs. `known` has the shapes of those that were read from files. */
export function makeUp(engine: Engine, inputs: ValueInfo[], known: number[][], recipe: Recipe): [string, Value][] {
  const random = seededRandom(recipe.seed);
  const shapes = inputs.map((input) => (input.keyDtype ? [] : shapeOf(input, recipe)));
  const length = [...known, ...shapes].find((shape) => shape.length >= 2)?.[1] ?? 1;
  return inputs.map((input, index) => {
    const { name, dtype, kind, keyDtype } = input;
    if (keyDtype) throw new UsageError(`the input "${name}" is a map, which only the JavaScript API can feed`);
    const shape = shapes[index];
    const count = shape.reduce((a, b) => a * b, 1);
    if (count > MOST_ELEMENTS) throw new WeftError('limit', `"${name}" [${shape.join(', ')}] is too large to make up`);
    const element = {
      one: () => 1,
      real: () => 2 * random() - 1,
      pixel: () => Math.floor(256 * random()),
      zero: () => 0,
      position: (i: number) => i % (shape.at(-1) ?? 1),
      rate: () => 16_000,
      length: () => length,
      id: () => Math.floor(recipe.idLimit * random()),
    }[roleOf(input)];
    const tensor: Tensor =
      dtype === 'string'
        ? { dtype, shape, data: Array(count).fill('text') }
        : cast(engine, { dtype: 'float32', shape, data: new Float32Array(count).map((_, i) => element(i)) }, dtype);
    return [name, kind === 'sequence' ? [tensor] : tensor];
  });
}
