// A model's inputs, from the options: read from files where they are given, and otherwise made up.
import { WeftError } from '../base/error.js';
import type { Value } from '../base/tensor.js';
import type { ValueInfo } from '../base/types.js';
import type { Engine } from '../engine/engine.js';
import type { Model } from '../model/model.js';
import { formatType } from '../model/profile/text.js';
import { type Arguments, type Command, parseCount, UsageError } from './command.js';
import { isTensor } from './elements.js';
import { readFeeds } from './files.js';
import { makeUp, type Recipe, roleOf } from './made-up.js';
import { showProgress } from './terminal.js';

export const FEED_OPTIONS: Command['options'] = {
  input: {
    value: 'NAME=FILE',
    help: 'an input from .npy or JSON ("-" is stdin); NAME= is optional if there is one input',
  },
  inputs: { value: 'FILE', help: 'a JSON object of inputs by name' },
  dim: { value: 'NAME=SIZE', help: 'the size of a symbolic dimension in made-up inputs, as in batch=1' },
  shape: { value: 'NAME=SIZES', help: 'the whole shape of a made-up input, as in pixels=1,3,224,224' },
};

// A model does not say how large its vocabulary is. Varied ids are more like real ones, but only zero is sure to be valid.
const ID_LIMITS = [1000, 30, 2, 1];

export interface Inputs {
  feeds: Record<string, Value>;
  /** The types of those that were made up, by name. */
  madeUp: Record<string, string>;
}

const quote = (names: Iterable<string>): string => [...names].map((name) => `"${name}"`).join(', ') || 'none';

function readGiven(engine: Engine, inputs: readonly ValueInfo[], args: Arguments): Map<string, Value> {
  const entries = args.all('inputs').flatMap((path) => readFeeds(engine, path, inputs));
  const required = inputs.filter(({ optional }) => !optional);
  for (const text of args.all('input')) {
    // Both a name and a path may hold "=".
    const named = inputs.findLast(({ name }) => text.startsWith(`${name}=`));
    if (!named && (required.length !== 1 || text.includes('='))) {
      throw new UsageError(`--input ${text}: expected NAME=FILE, with one of ${quote(inputs.map(({ name }) => name))}`);
    }
    entries.push(...readFeeds(engine, named ? text.slice(named.name.length + 1) : text, inputs, named ?? required[0]));
  }
  const given = new Map<string, Value>();
  for (const [name, value] of entries) {
    if (given.has(name)) throw new UsageError(`the input "${name}" is given twice`);
    given.set(name, value);
  }
  return given;
}

function recipeOf(inputs: readonly ValueInfo[], given: Map<string, Value>, args: Arguments): Omit<Recipe, 'idLimit'> {
  const dims = new Map(args.sizes('dim'));
  const symbols = new Set(inputs.flatMap(({ shape }) => shape ?? []).filter((dim) => typeof dim === 'string'));
  for (const name of dims.keys()) {
    if (symbols.has(name)) continue;
    // Exporters disagree on whether it is "batch" or "batch_size".
    const longer = [...symbols].filter((symbol) => symbol.startsWith(`${name}_`));
    if (longer.length !== 1)
      throw new UsageError(`--dim: no input has a dimension "${name}"; they have ${quote(symbols)}`);
    dims.set(longer[0], dims.get(name) as number);
  }
  const shapes = new Map<string, number[]>();
  for (const [name, sizes] of args.pairs('shape')) {
    if (!inputs.some((input) => input.name === name)) throw new UsageError(`--shape: the model has no input "${name}"`);
    shapes.set(
      name,
      sizes === '' ? [] : sizes.split(/[,x]/).map((size) => parseCount(size, `a size of --shape ${name}`)),
    );
  }
  for (const { name, shape } of inputs) {
    const value = given.get(name) ?? null;
    const sizes = (isTensor(value) ? value.shape : shapes.get(name)) ?? [];
    for (const [axis, size] of sizes.entries()) {
      const dim = shape?.[axis];
      if (typeof dim === 'string' && dim !== '?' && !dims.has(dim)) dims.set(dim, size);
    }
  }
  return { dims, shapes, seed: args.count('seed') ?? 0 };
}

/** Calls `use` with the inputs, and again with smaller made-up ids if an operator refuses them. */
export async function withInputs<T>(
  engine: Engine,
  model: Model,
  args: Arguments,
  use: (inputs: Inputs) => Promise<T>,
): Promise<T> {
  const given = readGiven(engine, model.inputs, args);
  const recipe = recipeOf(model.inputs, given, args);
  const missing = model.inputs.filter(
    ({ name, optional }) => !given.has(name) && (!optional || recipe.shapes.has(name)),
  );
  const known = [...given.values()].filter(isTensor).map(({ shape }) => shape);
  const limits = missing.some((input) => roleOf(input) === 'id') ? [...ID_LIMITS] : [1];
  showProgress('running');
  for (;;) {
    const made = makeUp(engine, missing, known, { ...recipe, idLimit: limits.shift() as number });
    const madeUp = Object.fromEntries(
      made.map(([name, value]) => [name, isTensor(value) ? formatType(value) : 'sequence']),
    );
    try {
      return await use({ feeds: Object.fromEntries([...given, ...made]), madeUp });
    } catch (error) {
      if (!(error instanceof WeftError) || error.code !== 'operator-failed' || made.length === 0) throw error;
      if (limits.length > 0) continue;
      error.message += ` (${describeMadeUp(madeUp)}; change them with --dim, --shape or --input)`;
      throw error;
    }
  }
}

export function describeMadeUp(madeUp: Inputs['madeUp']): string {
  const all = Object.entries(madeUp).map(([name, type]) => `${name} ${type}`);
  const more = all.length > 6 ? ` and ${all.length - 6} more` : '';
  return all.length > 0 ? `made-up inputs: ${all.slice(0, 6).join(', ')}${more}` : '';
}
