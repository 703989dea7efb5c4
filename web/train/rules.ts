import { context } from '../ops/context.js';

/** `rule`: it is differentiated. `zero`: gradients stop there. `refused` and `none`: a gradient through it is an error. */
export interface GradientSupport {
  kind: 'rule' | 'zero' | 'refused' | 'none';
  /** For `zero` and `refused`. */
  reason?: string;
}

/** How each operator of the registry is differentiated, by its ONNX name. */
export function gradientRules(): Record<string, GradientSupport> {
  const lines = context().engine.call((native) => native.listGradientRules());
  const rules: Record<string, GradientSupport> = {};
  for (const [, op, kind, reason] of lines.matchAll(/^(\S+) (\w+) (.*)$/gm)) {
    rules[op] = { kind: kind as GradientSupport['kind'], ...(reason && { reason }) };
  }
  return rules;
}
