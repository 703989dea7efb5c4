import { createGraph, load, memory, tensor } from 'weftnn';
import { expectClose } from '../support/compare.js';
import { node, model as onnxModel } from '../support/onnx.js';
import { loadWeft, runNative, runWeft } from '../support/oracle.js';

const binary = process.env.WEFTNN_BINARY;
const FLOATS = { dtype: 'float32', shape: [2] };
const x = tensor([1, -2]);
const numbers = async (source, feeds = { x }) => Array.from((await runWeft(source, feeds)).y.data);

/** y = relu(x * w), with w = [3, 4]. */
async function scaled() {
  const graph = await createGraph({ binary });
  graph.addInput('x', FLOATS);
  graph.addConstant(tensor([3, 4]), 'w');
  graph.addNode('Mul', ['x', 'w'], { name: 'scale', outputs: ['product'] });
  graph.addNode('Relu', ['product'], { name: 'clip', outputs: ['y'] });
  graph.setOutputs(['y']);
  return graph;
}

/** y = flag ? x + bias : -x, where bias is a constant of its branch. */
async function branching() {
  const branch = async (body) => {
    const graph = await createGraph({ binary });
    graph.setCaptures([graph.addValue('outer')]);
    graph.setOutputs([body(graph)]);
    return graph;
  };
  const graph = await createGraph({ binary });
  graph.addInput('x', FLOATS);
  graph.addInput('flag', { dtype: 'bool', shape: [] });
  const attributes = {
    then_branch: await branch((g) => g.apply('Add', ['outer', g.addConstant(tensor([10, 20]), 'bias')])),
    else_branch: await branch((g) => g.apply('Neg', ['outer'])),
  };
  graph.addNode('If', ['flag'], { name: 'choice', outputs: ['y'], attributes, captures: ['x'] });
  graph.setOutputs(['y']);
  for (const subgraph of Object.values(attributes)) subgraph.dispose();
  return graph;
}

test('a graph built by hand runs here and, saved, on onnxruntime', async () => {
  const graph = await scaled();
  graph.replaceUses('y', graph.apply('LeakyRelu', ['product'], { alpha: 2 }));
  expect(await numbers(graph)).toEqual([3, -16]);
  expect(Array.from((await runNative(await graph.save({ format: 'onnx' }), { x })).y.data)).toEqual([3, -16]);
  for (const format of ['weft', 'json']) expect(await numbers(await graph.save({ format }))).toEqual([3, -16]);
});

test('values and nodes are found by name and by id', async () => {
  const graph = await scaled();
  const [product, scale, clip] = [graph.value('product'), graph.node('scale'), graph.node('clip')];
  expect(product).toEqual({ id: 2, name: 'product', constant: false, producer: scale.id, consumers: [clip.id] });
  expect(graph.value(product.id)).toEqual(product);
  expect(graph.nodes()).toEqual([scale, clip]);
  expect([graph.producer('product'), graph.producer('x'), graph.consumers('w')]).toEqual([scale, null, [scale]]);
  expect([graph.hasNode('scale'), graph.hasNode('x'), graph.hasValue(99), graph.hasValue(-1)]).toEqual([
    true,
    false,
    false,
    false,
  ]);
  expect(graph.values().map(({ name }) => name)).toEqual(['x', 'w', 'product', 'y']);
  expect([graph.inputs, graph.outputs]).toEqual([[{ name: 'x', value: 0 }], [{ name: 'y', value: 3 }]]);
  expectClose(graph.readConstant('w'), tensor([3, 4]));
});

test('attributes of every kind read back, and can be changed and removed', async () => {
  const graph = await scaled();
  const plain = { a: 1, b: 0.5, c: 'é', d: [1, -2], e: [0.5, -Infinity], f: ['x'], g: 2n ** 60n, h: Number.NaN, i: [] };
  const type = { type: { dtype: 'float32', kind: 'map', keyDtype: 'string' } };
  graph.updateNode('clip', { attributes: { ...plain, type, t: tensor([1]), u: tensor([2n, 3n]) } });
  const { t, u, ...rest } = graph.node('clip').attributes;
  expect(rest).toEqual({ ...plain, type });
  expectClose([t, u], [tensor([1]), tensor([2n, 3n])]);
  graph.updateNode('clip', { attributes: { a: undefined, b: true } });
  expect(graph.node('clip').attributes).toMatchObject({ b: 1, c: 'é' });
  expect(graph.node('clip').attributes).not.toHaveProperty('a');
});

test.each([
  ['setConstant', (g) => g.setConstant('w', tensor([5, -6])), [5, 12]],
  ['replaceInput', (g) => g.replaceInput('scale', 1, 'x'), [1, 4]],
  ['replaceUses', (g) => g.replaceUses('product', g.apply('Neg', ['product'])), [0, 8]],
  ['setOutputs', (g) => g.setOutputs({ y: 'product' }), [3, -8]],
  [
    'removeNode',
    (g) => [g.removeNode('clip'), g.addNode('Abs', ['product'], { name: 'clip', outputs: ['y'] })],
    [3, 8],
  ],
])('%s reaches the next load, and no earlier one', async (_, edit, expected) => {
  const graph = await scaled();
  const loading = loadWeft(graph);
  edit(graph);
  expect(await numbers(graph)).toEqual(expected);
  graph.dispose();
  expect(Array.from((await (await loading).run({ x })).y.data)).toEqual([3, 0]);
});

test('a graph can be cut at an inner value', async () => {
  const graph = await scaled();
  graph.setType('product', graph.typeOf('product'));
  graph.removeNode('scale');
  graph.setInputs(['product']);
  for (const name of ['x', 'w']) graph.removeValue(name);
  expect(graph.parameterCount).toBe(0);
  expect((await loadWeft(graph)).inputs).toEqual([{ name: 'product', ...FLOATS }]);
  expect(await numbers(graph, { product: x })).toEqual([1, 0]);
});

test('types that were inferred or declared before an edit are not trusted after it', async () => {
  const nodes = [node('Relu', ['x'], ['h']), node('Shape', ['h'], ['size']), node('Neg', ['h'], ['y'])];
  const outputs = { y: FLOATS, size: { dtype: 'int64', shape: [1] } };
  const graph = await (
    await loadWeft(onnxModel({ nodes, inputs: { x: FLOATS }, outputs }), { optimize: false })
  ).graph();
  expect(graph.typeOf('h')).toEqual(FLOATS);
  graph.setType('x', { dtype: 'float64', shape: ['n', 3] });
  expect(graph.typeOf('h')).toEqual({ dtype: 'float64', shape: [null, 3] });
  const feeds = { x: tensor([[1, 2, 3]], undefined, 'float64') };
  const expected = { y: tensor([[-1, -2, -3]], undefined, 'float64'), size: tensor([1n, 3n]) };
  expectClose(await runWeft(graph, feeds), expected);
  expectClose(await runNative(await graph.save({ format: 'onnx' }), feeds), expected);
  expect((await loadWeft(graph)).outputs[0]).toEqual({ name: 'y', dtype: 'float64', shape: ['?', 3] });
});

test('subgraphs read their captures, count as parameters, and are edited as copies', async () => {
  const graph = await branching();
  const feeds = (flag) => ({ x, flag: tensor(flag) });
  expect([await numbers(graph, feeds(true)), await numbers(graph, feeds(false))]).toEqual([
    [11, 18],
    [-1, 2],
  ]);
  expectClose((await runNative(await graph.save({ format: 'onnx' }), feeds(true))).y, tensor([11, 18]));
  expect([graph.parameterCount, graph.node('choice').subgraphs]).toEqual([2, ['else_branch', 'then_branch']]);

  const branch = graph.subgraph('choice', 'then_branch');
  branch.setConstant('bias', tensor([1, 1]));
  expect(await numbers(graph, feeds(true))).toEqual([11, 18]);
  graph.updateNode('choice', { attributes: { then_branch: branch } });
  expect(await numbers(graph, feeds(true))).toEqual([2, -1]);
  graph.updateNode('choice', { captures: [] });
  await expect(load(graph)).rejects.toThrow(/node "choice" \(If\) has 0 captures/);
});

test("a model's graph outlives it, has its packed weights back, and frees them", async () => {
  const before = (await memory()).liveBytes;
  const w = tensor(
    Float32Array.from({ length: 64 * 64 }, (_, i) => i),
    [64, 64],
  );
  const feeds = { x: tensor(new Float32Array(64).fill(1), [1, 64]) };
  const nodes = [node('MatMul', ['x', 'w'], ['y'])];
  const model = await loadWeft(onnxModel({ nodes, inputs: feeds, outputs: ['y'], initializers: { w } }));
  const [expected, graph] = [await model.run(feeds), await model.graph()];
  await model.dispose();
  for (let i = 0; i < 2; i++) expectClose(await runWeft(graph, feeds), expected);
  expectClose(graph.readConstant('w'), w);
  graph.dispose();
  graph.dispose();
  expect((await memory()).liveBytes).toBeLessThanOrEqual(before);
  expect(() => graph.nodes()).toThrow(expect.objectContaining({ code: 'disposed' }));
  await expect(load(graph)).rejects.toMatchObject({ code: 'disposed' });
  await expect(model.graph()).rejects.toMatchObject({ code: 'disposed' });
});

test.each([
  [(g) => g.addValue('w'), /two values are named "w"/],
  [(g) => g.addNode('Neg', ['x'], { name: 'clip', outputs: ['new'] }), /two nodes are named "clip"/],
  [(g) => g.addNode('Neg', ['x'], { outputs: ['y'] }), /"y" is defined twice/],
  [(g) => g.addNode('Rellu', ['x']), /Rellu/],
  [(g) => g.addNode('weft.MatMul', ['x', 'w']), /weft\.MatMul/],
  [(g) => g.apply('Neg', ['nothing']), /no value "nothing"/],
  [(g) => g.apply('Neg', [2 ** 32]), /no value 4294967296/],
  [(g) => g.apply('Neg', [g.node('clip')]), /inputs\[0\] is an Object: expected a name or an id/],
  [(g) => g.apply('Neg', ['x'], { a: [1, 'b'] }), /attribute "a"/],
  [(g) => g.removeValue('w'), /"w", which is in use/],
  [(g) => g.removeValue('x'), /"x", an input/],
  [(g) => g.setType('w', FLOATS), /"w" is a constant/],
  [(g) => g.setType('x', { dtype: 'float' }), /^"?dtype.*"float32"/],
  [(g) => g.setType('x', { shape: [1.5] }), /\[1\.5\]/],
  [(g) => g.setOutputs(['y', 'y']), /two outputs are named "y"/],
  [(g) => g.setConstant('y', x), /"y" is both/],
  [(g) => g.addConstant([1, 2]), /expected a tensor/],
  [(g) => g.readConstant('x'), /"x" is not a constant/],
  [(g) => g.replaceInput('clip', 2 ** 40, 'x'), /the limit/],
  [(g) => g.subgraph('clip', 'body'), /"clip" \(Relu\) has no subgraph "body"/],
])('a bad edit is refused and changes nothing: %s', async (edit, message) => {
  const graph = await scaled();
  const before = [graph.nodes(), graph.values()];
  expect(() => edit(graph)).toThrow(
    expect.objectContaining({ name: 'WeftError', message: expect.stringMatching(message) }),
  );
  expect([graph.nodes(), graph.values()]).toEqual(before);
  expect(await numbers(graph)).toEqual([3, 0]);
});

test('the id of what was removed stays invalid', async () => {
  const graph = await scaled();
  const { id, outputs } = graph.addNode('Neg', ['x']);
  graph.removeNode(id);
  graph.removeValue(outputs[0]);
  graph.addNode('Abs', ['x']);
  expect(() => graph.node(id)).toThrow(`no node ${id}: it was removed`);
  expect(() => graph.replaceInput('clip', 0, outputs[0])).toThrow(`no value ${outputs[0]}: it was removed`);
});

test.each([
  [(g) => g.replaceInput('scale', 0, 'y'), /cycle through node "(scale|clip)"/],
  [(g) => g.removeNode('scale'), /node "clip" \(Relu\) reads "product", which nothing defines/],
  [(g) => g.removeNode('clip'), /nothing defines the output "y"/],
  [(g) => g.setInputs(['x', 'product']), /"product" is an input of the graph, and is defined again/],
  [(g) => g.setConstant('w', tensor([1, 2, 3])), /node "scale".*\[2\].*\[3\]/],
  [(g) => g.replaceInput('scale', 0, null), /node "scale"/],
  [(g) => g.updateNode('clip', { attributes: { axis: 1 } }), /node "clip".*"axis"/],
])('a graph left broken is refused when it is loaded or saved: %s', async (edit, message) => {
  const graph = await scaled();
  edit(graph);
  await expect(load(graph)).rejects.toThrow(message);
  await expect(graph.save()).rejects.toThrow(message);
});

test('a graph cannot be nested in itself without end', async () => {
  const graph = await createGraph({ binary });
  const { id } = graph.addNode('If', [graph.addValue('flag')]);
  const nest = () => {
    for (let i = 0; i < 100; i++) graph.updateNode(id, { attributes: { then_branch: graph } });
  };
  expect(nest).toThrow(expect.objectContaining({ code: 'limit' }));
});
