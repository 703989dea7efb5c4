// ONNX's node cases, as imported functions and, node by node, through `apply` and `infer`.
import { apply, hold, importModel, infer, scope, trace } from 'weftnn/ops';
import { caseNames, exclusionOf, readCase, toleranceFor } from '../onnx/cases.js';
import { expectClose } from '../support/compare.js';
import { readAll, start } from './support.js';

function interpret(graph, nodes, feeds) {
  const values = new Map(graph.inputs.map(({ name, value }) => [value, feeds[name]]));
  const lookUp = (id) => (id === null || values.has(id) ? values.get(id) : hold(graph.readConstant(id)));
  for (const { op, inputs, outputs, attributes } of nodes) {
    const call = [op, inputs.map(lookUp), { ...attributes, outputs: outputs.length }];
    const results = apply(...call);
    if (call[1].every((input) => !input || (input.shape && !input.kind))) {
      const inferred = infer(...call);
      const types = (list) => list.map(({ dtype, shape }) => [dtype, shape]);
      if (inferred.complete && !results[0].kind) expect(types(inferred.outputs)).toEqual(types(results));
    }
    for (const [i, id] of outputs.entries()) if (id !== null) values.set(id, results[i]);
  }
  return Object.fromEntries(graph.outputs.map(({ name, value }) => [name, lookUp(value)]));
}

beforeAll(() => start({ threads: 1 }));

test.each(caseNames().filter((name) => !exclusionOf(name)))('%s', async (name) => {
  const { bytes, feeds, expected } = readCase(name);
  const model = await importModel(bytes);
  const graph = model.graph();
  const traced = trace((inputs) => model.fn({}, inputs));
  scope(() => {
    const held = Object.fromEntries(Object.entries(feeds).map(([key, value]) => [key, value && hold(value)]));
    const results = [model.fn({}, feeds), traced(held)];
    const nodes = graph.nodes();
    if (nodes.every(({ subgraphs }) => subgraphs.length === 0)) results.push(interpret(graph, nodes, held));
    for (const result of results) expectClose(readAll(result), expected, toleranceFor(name));
  });
  for (const owned of [model, graph, traced]) owned.dispose();
});
