// The sources of `ops` and of its inputs' types, which scripts/operator-docs.mjs writes.
import { join } from 'node:path';
import { root } from '../process.mjs';

export const SOURCE = join(root, 'web', 'ops', 'operators.ts');
export const INPUT_TYPES = join(root, 'web', 'ops', 'input-types.ts');

/**
 * "ReduceSum" is `reduceSum`, "LSTM" `lstm`, "RMSNormalization" `rmsNormalization` and "QLinearConv" `qLinearConv`.
 * @param {string} type
 */
function camelCase(type) {
  return type.replace(/^[A-Z]+?(?=[A-Z][a-z]|[a-z]|$)/, (head) => head.toLowerCase());
}

/**
 * @param {import('../operator-docs.mjs').Row[]} rows
 * @returns {Promise<string>} the source as it should be
 */
export async function renderSource(rows) {
  const [{ nodeHost }, { callEngine, start }] = await Promise.all([
    import('../../dist/engine/node-host.js'),
    import('../../dist/ops/context.js'),
  ]);
  await start(nodeHost, { threads: 1 });
  const standard = new Set(rows.filter(({ domain }) => domain !== 'com.microsoft').map(({ type }) => type));
  const lines = rows.map(({ name, domain, type, inputs, outputs, attributes }) => {
    // Microsoft's operators keep their plain names unless ONNX has one of the same.
    const key = domain === 'com.microsoft' && standard.has(type) ? `ms${type}` : camelCase(type);
    const isList = outputs[1] === Infinity || callEngine((native) => native.usualOutputs(name)) > 1;
    const names = attributes.map((attribute) => `'${attribute.split('=')[0]}'`).join(' | ');
    const parameters = [inputs[0], inputs[1] === Infinity ? 'number' : inputs[1], ...(names ? [names] : [])];
    return `  ${key}: ${isList ? 'many' : 'one'}<${parameters.join(', ')}>('${name}'),\n`;
  });
  return `// Generated from the registry by scripts/operator-docs.mjs.
import { many, one } from './apply.js';

/** Every operator, in camel case: its inputs, and then any attributes. */
// biome-ignore format: one line for each operator.
export const ops = {
${lines.join('')}};
`;
}

/**
 * @param {import('../operator-docs.mjs').Row[]} rows
 * @returns {string} the source as it should be
 */
export function renderInputTypes(rows) {
  const lines = rows.flatMap(({ name, inputTypes }) => {
    const listed = inputTypes.slice(0, inputTypes.findLastIndex((type) => type !== 'data') + 1);
    return listed.length === 0 ? [] : [`  ['${name}', [${listed.map((type) => `'${type}'`).join(', ')}]],\n`];
  });
  return `// Generated from the registry by scripts/operator-docs.mjs.
import type { DType } from '../base/dtypes.js';

/** @internal \`data\` is the type of the operator's other data, and \`sizes\` is int64, but always a list. */
export type InputType = DType | 'data' | 'sizes';

/** @internal An operator or an input that is not listed takes \`data\`. */
// biome-ignore format: one line for each operator.
export const INPUT_TYPES = new Map<string, readonly InputType[]>([
${lines.join('')}]);
`;
}
