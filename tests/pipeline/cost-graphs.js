// Cost graphs made for tests.

export const costNode = (id, forwardMs = 1, rest = {}) => ({
  id,
  description: 'Layer',
  forwardMs,
  backwardMs: 0,
  activationBytes: 0,
  parameterBytes: 0,
  ...rest,
});

/** From paths such as 'a b c, a c'. `fields` has more for some of the nodes, by id. */
export function graphOf(paths, fields = {}) {
  const lists = paths.split(',').map((path) => path.trim().split(' '));
  return {
    nodes: [...new Set(lists.flat())].map((id) => costNode(id, 1, fields[id])),
    edges: lists.flatMap((ids) => ids.slice(1).map((id, index) => [ids[index], id])),
  };
}

/** Listed in no order, with ties, zeros, data inputs and unused items. */
export function randomGraph(random, size) {
  const density = random.float(0.15, 0.8);
  const coarse = random.bool();
  const figure = (most) => (random.int(0, 5) === 0 ? 0 : coarse ? random.int(1, most) : random.float(0, most));
  const make = (id, description) =>
    costNode(id, figure(6), {
      description,
      backwardMs: figure(9),
      activationBytes: random.int(0, 3) === 0 ? [random.int(0, 9), random.int(0, 9)] : random.int(0, 20),
      parameterBytes: random.int(0, 20),
    });
  const nodes = Array.from({ length: size }, (_, index) => make(`n${index}`, 'Layer'));
  const edges = nodes.flatMap((to, index) =>
    nodes.slice(0, index).flatMap((from) => (random.float() < density ? [[from.id, to.id]] : [])),
  );
  const extra = [make('in', 'Input0'), make('item', '__getitem__(1)')];
  edges.push(['in', random.pick(nodes).id], [random.pick(nodes).id, 'item']);
  return { nodes: random.shuffle([...nodes, ...extra]), edges: random.shuffle(edges) };
}

/** Like an exported transformer: a trunk of slow nodes, and many tiny branches that compute shapes and masks. */
export function transformerGraph(random, layers) {
  const graph = { nodes: [], edges: [] };
  const add = (ms, bytes, ...inputs) => {
    const id = `n${graph.nodes.length}`;
    graph.nodes.push(costNode(id, ms * random.float(0.9, 1.1), { activationBytes: bytes, parameterBytes: ms * 1e6 }));
    graph.edges.push(...inputs.map((input) => [input, id]));
    return id;
  };
  const tiny = (...inputs) => add(0.002, 8, ...inputs);
  const shapeOf = (x) => tiny(tiny(tiny(tiny(x))), tiny(tiny(tiny(x))), tiny(tiny()));
  const mask = tiny(tiny());
  let x = add(0.3, 1e6);
  for (let layer = 0; layer < layers; layer++) {
    const [q, k, v] = [0, 1, 2].map(() => add(1, 1e6, x)).map((y) => add(0.05, 1e6, y, shapeOf(y)));
    const context = add(0.4, 1e6, add(0.2, 4e6, add(0.4, 4e6, q, k), tiny(mask)), v);
    const attended = add(0.1, 1e6, x, add(1, 1e6, add(0.05, 1e6, context, shapeOf(context))));
    x = add(0.1, 1e6, attended, add(4, 1e6, add(4, 4e6, attended)));
  }
  return graph;
}
