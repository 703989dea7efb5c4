// Graphs of any size, in the shapes that tempt a pass to be quadratic. bench/reliability.mjs times them.
const range = (length) => Array.from({ length: Math.floor(length) }, (_, i) => i);
const names = (prefix, length) => range(length).map((i) => `${prefix}${i}`);
const node = (op, inputs, outputs, attributes) => ({ op, inputs, outputs: [outputs].flat(), attributes });
const input = (name, ...shape) => ({ name, dtype: 'float32', shape });
const ints = (data) => ({ dtype: 'int64', data });
const sum = (values) => node('Sum', values, 'y');

/** `step(from, to, i)` gives the nodes of one link. */
function chain(links, step) {
  const last = Math.floor(links) - 1;
  return range(links).flatMap((i) => step(i === 0 ? 'x' : `v${i}`, i === last ? 'y' : `v${i + 1}`, i));
}

/** Each takes a count of nodes, and gives what differs from a JSON graph from `x` of [batch, 4] to `y`. */
const SHAPES = {
  chain: (count) => ({
    nodes: chain(count, (from, to, i) => node(i % 2 ? 'Add' : 'Sub', i % 3 ? [from, 'x'] : ['x', from], to)),
  }),

  wide: (count) => ({
    constants: Object.fromEntries(range(count).map((i) => [`c${i}`, i])),
    nodes: [...range(count).map((i) => node('Mul', ['x', `c${i}`], `v${i}`)), sum(names('v', count))],
  }),

  'inputs and outputs': (count) => ({
    inputs: names('x', count).map((name) => input(name, 'batch', 4)),
    outputs: names('y', count),
    nodes: range(count).map((i) => node('Neg', [`x${i}`], `y${i}`)),
  }),

  'transformer blocks': (count) => ({
    constants: { w: range(4).map((i) => range(4).map((j) => (i - j) / 8)), gain: [1, 2, 3, 4] },
    nodes: chain(count / 10, (from, to, i) => [
      node('MatMul', [from, 'w'], `q${i}`),
      node('Transpose', [from], `k${i}`),
      node('MatMul', [`q${i}`, `k${i}`], `s${i}`),
      node('Softmax', [`s${i}`], `p${i}`),
      node('MatMul', [`p${i}`, from], `a${i}`),
      node('Shape', [from], `n${i}`),
      node('Reshape', [`a${i}`, `n${i}`], `r${i}`),
      node('Tanh', [`r${i}`], `t${i}`),
      node('Add', [`t${i}`, 'x'], `u${i}`),
      node('LayerNormalization', [`u${i}`, 'gain'], to),
    ]),
  }),

  'joined convolutions': (count) => ({
    inputs: [input('x', 'batch', 1, 2, 2)],
    constants: Object.fromEntries(range(count).map((i) => [`w${i}`, [[[[i]]]]])),
    nodes: [
      ...range(count).map((i) => node('Conv', ['x', `w${i}`], `v${i}`)),
      node('Concat', names('v', count), 'y', { axis: 1 }),
    ],
  }),

  'captures of one branch': (count) => {
    const length = count / 2;
    const branch = (prefix, op) => ({
      outputs: names(prefix, length),
      nodes: range(length).map((i) => node(op, [`x${i}`], `${prefix}${i}`)),
    });
    return {
      inputs: names('x', length).map((name) => input(name, 'batch', 4)),
      nodes: [
        node('ReduceMax', ['x0'], 'most'),
        node('IsNaN', ['most'], 'c'),
        node('If', ['c'], names('v', length), { then_branch: branch('a', 'Abs'), else_branch: branch('b', 'Neg') }),
        sum(names('v', length)),
      ],
    };
  },

  'outputs that fall out of use': (count) => ({
    constants: { times: ints([1, count]) },
    outputs: [`part${count - 1}`, 'y'],
    nodes: [
      node('Tile', ['x', 'times'], 'row'),
      node('Split', ['row'], names('part', count), { axis: 1, num_outputs: count }),
      ...range(count).map((i) => node('Shape', [`part${i}`], `v${i}`, { start: 1 })),
      node('Concat', names('v', count), 'y', { axis: 0 }),
    ],
  }),

  'nodes that differ in one list': (count) => ({
    nodes: [
      ...range(count).map((i) => node('ai.onnx.ml.Scaler', ['x'], `v${i}`, { scale: [i + 0.5], offset: [0.5] })),
      sum(names('v', count)),
    ],
  }),
};

export const SHAPE_NAMES = Object.keys(SHAPES);

/** A JSON model of about `count` nodes, and feeds for it. */
export function largeGraph(name, count) {
  const graph = {
    opset: { '': 21, 'ai.onnx.ml': 3 },
    inputs: [input('x', 'batch', 4)],
    outputs: ['y'],
    ...SHAPES[name](count),
  };
  const feedOf = ({ name: key, shape }, i) => [
    key,
    { dtype: 'float32', shape: [1, ...shape.slice(1)], data: Float32Array.of(1, -2, 0.5, i % 7) },
  ];
  return { bytes: Buffer.from(JSON.stringify(graph)), feeds: Object.fromEntries(graph.inputs.map(feedOf)) };
}
