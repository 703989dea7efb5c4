// What a traced function says that it takes, and what its ports are called.
import { DTYPES, type DType } from '../base/dtypes.js';
import { describe, invalid } from '../base/error.js';
import { checkList } from '../base/options.js';
import { tensor } from '../base/tensor.js';
import type { ValueType } from '../base/types.js';
import { encodeType } from '../engine/types.js';
import { isLiteral } from './literals.js';
import { plainType } from './size.js';
import { describePath, flatten, flattenAs, type Leaf, leafPaths, type Path, type Structure } from './structure.js';
import { literal, typeOfLeaf } from './tracing.js';

/** A dimension is a size, null for any size, or a symbol, whose uses must agree in each call. */
export interface TensorSpec extends ValueType {
  dtype: DType;
  /** Of this input in a saved model. */
  name?: string;
}

export type ArgumentSpec =
  TensorSpec | readonly ArgumentSpec[] | { readonly [key: string]: ArgumentSpec } | boolean | string | null;

/** @internal `float32 [batch, 3]`, as the engine writes it. */
export function describeType({ dtype, shape, kind }: ValueType): string {
  const sizes = shape ? ` [${shape.map((size) => size ?? '?').join(', ')}]` : '';
  return `${kind ? `${kind} of ` : ''}${dtype ?? 'any type'}${sizes}`;
}

/** @internal Whether they agree in all that is known of both. */
export function mayBeSameShape(a: ValueType['shape'], b: ValueType['shape']): boolean {
  if (!a || !b) return true;
  return (
    a.length === b.length && a.every((size, i) => typeof size !== 'number' || typeof b[i] !== 'number' || size === b[i])
  );
}

/** @internal */
export class Signature {
  readonly specs: TensorSpec[];
  readonly structure: Structure[];
  readonly #what: string;
  readonly #labels: string[];

  constructor(args: readonly ArgumentSpec[], name: string) {
    const isSpec = (value: unknown): boolean => {
      const { dtype, shape } = (value ?? {}) as TensorSpec;
      if (typeof dtype !== 'string' && !Array.isArray(shape)) return false;
      if (!DTYPES.has(dtype))
        throw invalid(`${name}: the signature has the dtype ${describe(dtype)}: expected the name of one`);
      return true;
    };
    const { leaves, structure } = flatten<TensorSpec>(checkList(args, 'signature'), 'signature', isSpec);
    this.specs = leaves.map((spec) => ({ ...spec, shape: encodeType(plainType(spec)).shape }));
    this.structure = structure as Structure[];
    this.#what = `${name}: arguments`;
    this.#labels = leafPaths(structure).map((path) => describePath(this.#what, path));
  }

  /** The leaves of these arguments. Numbers and arrays of them take the declared type. `sizes` gets those of the symbols. */
  match(args: readonly unknown[], sizes = new Map<string, number>()): Leaf[] {
    return flattenAs<unknown>(this.structure, args, this.#what).map((value, i) => {
      const spec = this.specs[i];
      const leaf = isLiteral(value) ? literal(tensor(value, undefined, spec.dtype)) : (value as Leaf);
      const type = typeOfLeaf(leaf, this.#labels[i]);
      const refuse = (detail = ''): never => {
        throw invalid(`${this.#labels[i]} is ${describeType(type)}: expected ${describeType(spec)}${detail}`);
      };
      if (type.kind !== spec.kind || (type.dtype ?? spec.dtype) !== spec.dtype) refuse();
      if (!spec.shape || !type.shape) return leaf;
      if (spec.shape.length !== type.shape.length) refuse();
      for (const [axis, expected] of spec.shape.entries()) {
        const size = type.shape[axis];
        if (typeof size !== 'number' || expected === null || expected === size) continue;
        if (typeof expected === 'number') return refuse();
        if ((sizes.get(expected) ?? size) !== size) refuse(`, where ${expected} is ${sizes.get(expected)}`);
        sizes.set(expected, size);
      }
      return leaf;
    });
  }
}

/** A leaf under a key is named by its keys, and any other by its position. */
function nameOf(path: Path, role: string): string {
  const key = path.findIndex((step) => typeof step === 'string');
  return key >= 0 && key <= 1 ? path.slice(key).join('.') : role + path.join('.');
}

/** @internal A name for each input and then for each output, all different. */
export function portNames(args: Structure, result: Structure, specs?: readonly TensorSpec[]): string[] {
  const wanted = [
    ...leafPaths(args).map((path, i) => specs?.[i].name ?? nameOf(path, 'input')),
    ...leafPaths(result).map((path) => nameOf(path, 'output')),
  ];
  const names = new Set<string>();
  for (const name of wanted) {
    if (typeof name !== 'string') throw invalid(`an input's name is ${describe(name)}: expected a string`);
    let unique = name;
    for (let number = 1; unique === '' || names.has(unique); number++) unique = `${name}_${number}`;
    names.add(unique);
  }
  return [...names];
}
