import { createGraph, load, tensor } from 'weftnn';

const TEXTS = ['a', 'a'.repeat(300), 'a\0b', '\x7f\x80', '\ufeffmark', '😀'.repeat(20), '__proto__'];

test.each(TEXTS)('%j comes back the same as a name and as an element', async (text) => {
  const graph = await createGraph();
  const input = graph.addInput(text, { dtype: 'string' });
  graph.setOutputs({ y: graph.addNode('Identity', [input], { name: text }).outputs[0] });
  expect(graph.node(text).name).toBe(text);
  const model = await load(graph, { threads: 1 });
  expect(model.inputs[0].name).toBe(text);
  expect((await model.run({ [text]: tensor([text, '']) })).y.data).toEqual([text, '']);
  graph.dispose();
  await model.dispose();
});
