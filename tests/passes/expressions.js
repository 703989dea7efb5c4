// Writes small graphs as expressions, and checks what the passes make of them.
import { isTensor } from '../support/dtypes.js';
import { graph, model, node, tensorOf } from '../support/onnx.js';
import { checkModel, loadWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';

class Expression {
  constructor(fields) {
    Object.assign(this, fields);
  }
}

const isAttributes = (last) => last?.constructor === Object && !isTensor(last);

/**
 * `op.Mul('x', 0.5)`, with any attributes last. An operand is an expression, the name of an input, a tensor, a number
 * (a scalar of the model's dtype), a bigint (an int64 scalar), an array (an int64 list) or null.
 */
export const op = new Proxy(
  {},
  {
    get:
      (_, type) =>
      (...operands) =>
        new Expression({ type, attributes: isAttributes(operands.at(-1)) ? operands.pop() : {}, operands }),
  },
);

/** Names an expression's outputs. It stands for the first. */
export const named = (names, expression) => Object.assign(expression, { names: [names].flat() });
/** Inside a subgraph, an operand that the main graph computes. */
export const outer = (operand) => new Expression({ outer: operand });
/** A graph attribute. */
export const subgraph = (results, inputs = {}) => new Expression({ results: [results].flat(), inputs });

function toTensor(operand, dtype) {
  if (typeof operand === 'number') return tensorOf([operand], [], dtype);
  if (typeof operand === 'bigint') return tensorOf([operand], [], 'int64');
  return Array.isArray(operand) ? tensorOf(operand, [operand.length], 'int64') : operand;
}

function toGraph(results, inputs, context, main) {
  const nodes = [];
  const initializers = {};
  const seen = new Map();
  const fresh = () => `v${context.count++}`;
  const toAttribute = ([key, value]) => [
    key,
    value instanceof Expression ? toGraph(value.results, value.inputs, context, main ?? nameOf) : value,
  ];

  function nameOf(operand) {
    if (operand === null || typeof operand === 'string') return operand;
    if (operand.outer) return main(operand.outer);
    if (seen.has(operand)) return seen.get(operand);
    const names = operand.names ?? [fresh()];
    if (operand instanceof Expression) {
      const attributes = Object.fromEntries(Object.entries(operand.attributes).map(toAttribute));
      nodes.push(node(operand.type, operand.operands.map(nameOf), names, attributes));
    } else {
      initializers[names[0]] = toTensor(operand, context.dtype);
    }
    if (typeof operand === 'object') seen.set(operand, names[0]);
    return names[0];
  }

  const outputs = results.map(nameOf);
  return graph({ nodes, inputs, outputs, initializers });
}

/** `inputs` is `{ name: shape or type }`, and `sizes` gives the feeds' size for each symbol. */
export function build(results, inputs, { dtype = 'float32', sizes = {}, feeds = {}, opset } = {}) {
  const random = rng(7);
  const types = {};
  const allFeeds = {};
  for (const [name, given] of Object.entries(inputs)) {
    const type = Array.isArray(given) ? { dtype, shape: given } : given;
    const shape = type.shape?.map((dim) => (typeof dim === 'string' ? (sizes[dim] ?? 3) : dim));
    types[name] = type;
    allFeeds[name] = feeds[name] ?? random.tensor(shape, type.dtype, type.dtype === 'bool' ? {} : { min: -4, max: 4 });
  }
  return { bytes: model({ graph: toGraph([results].flat(), types, { count: 0, dtype }), opset }), feeds: allFeeds };
}

export async function withModel(bytes, options, body) {
  const loaded = await loadWeft(bytes, options);
  try {
    return await body(loaded);
  } finally {
    await loaded.dispose();
  }
}

export const planOf = (bytes, options) => withModel(bytes, options, (loaded) => loaded.plan());

/** Checks the results against onnxruntime, with and without optimisation, and returns the optimised operators. */
export async function optimized(results, inputs, options = {}) {
  const { bytes, feeds } = build(results, inputs, options);
  await checkModel(bytes, feeds, { scale: options.scale ?? 1e-5, load: options.load });
  return (await planOf(bytes, options.load)).map((step) => step.op);
}
