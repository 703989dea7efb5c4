import type { DType } from '../base/dtypes.js';
import { checkList, checkName } from '../base/options.js';
import type { ValueType } from '../base/types.js';
import { applyOperator } from './apply.js';
import { callEngine } from './context.js';
import { Handle } from './handle.js';
import { isAttributes } from './literals.js';
import { plainType } from './size.js';
import { Trace } from './tracing.js';
import type { Attributes, Operand } from './types.js';

export interface InferredOutput {
  /** Each is absent if it is not known. A dimension is a size, a symbol or null. */
  dtype?: DType;
  shape?: (number | string | null)[];
  kind?: 'sequence' | 'map';
  /** The input whose memory this output always shares, if there is one. */
  viewOf?: number;
}

export interface Inferred {
  outputs: InferredOutput[];
  /** Every output's dtype and sizes are known. */
  complete: boolean;
}

/**
 * The outputs that `apply` would give, without running anything. An input is a type, any part of which may be unknown,
 * or else a value, whose elements then count too, as those of Reshape's shape do.
 */
export function infer(op: string, inputs: readonly (ValueType | Operand)[], attributes?: Attributes): Inferred {
  checkName(op, 'the operator');
  const trace = new Trace({ name: 'infer', snapshot: true });
  const results = trace.record(() => {
    const operands = checkList(inputs, 'inputs').map((input) => {
      if (input instanceof Handle) return input.trace ? trace.addInput(input.type) : input;
      return isAttributes(input) ? trace.addInput(plainType(input as ValueType)) : (input as Operand);
    });
    return applyOperator(op, operands, attributes, infer);
  });
  const outputs = results.map(
    ({ type }): InferredOutput => ({ ...type, ...(type.shape && { shape: [...type.shape] }) }) as InferredOutput,
  );
  if (callEngine((native) => native.isView(op))) outputs[0].viewOf = 0;
  const complete = outputs.every(({ dtype, shape }) => dtype && shape?.every((size) => typeof size === 'number'));
  return { outputs, complete };
}
