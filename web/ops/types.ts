import type { Feed, NestedArray } from '../base/tensor.js';
import type { Attribute } from '../model/graph/graph.js';
import type { Handle } from './handle.js';

/**
 * An input of an operator. Numbers and arrays of them take the type that the operator needs there, or else that of its
 * other operands. An array of tensors is a sequence. An omitted input is null or undefined.
 */
export type Operand = Handle | Feed | NestedArray | readonly Operand[] | undefined;

/** An operator's attributes. A type may be given by its name. */
export type Attributes<Name extends string = string> = { readonly [K in Name]?: Attribute } & {
  /** How many outputs to make. The result is then an array. */
  readonly outputs?: number;
};

/** The tuples of from `Least` to `Most` operands. */
type Operands<Least extends number, Most extends number, List extends Operand[] = []> = List['length'] extends Least
  ? number extends Most
    ? [...List, ...Operand[]]
    : UpTo<Most, List>
  : Operands<Least, Most, [...List, Operand]>;

type UpTo<Most extends number, List extends Operand[]> =
  List | (List['length'] extends Most ? never : UpTo<Most, [...List, Operand]>);

/** An operator as a function: its inputs, and then any attributes. */
export interface Operator<Least extends number, Most extends number, Name extends string, Result> {
  (...args: [...inputs: Operands<Least, Most>, attributes: Attributes<Name> & { outputs: number }]): Handle[];
  (...args: [...inputs: Operands<Least, Most>, attributes: Attributes<Name>]): Result;
  (...inputs: Operands<Least, Most>): Result;
}
