import { expectClose } from '../support/compare.js';
import { float, floats, model, node, operatorModel, tensorOf } from '../support/onnx.js';
import { checkOp, runWeft } from '../support/oracle.js';
import { rng } from '../support/random.js';
import { runOperator } from '../support/wide.js';

const random = rng(12);
const t = (...shape) => random.tensor(shape);
const list = (count) => floats(t(count).data);
const check = (op, inputs, attrs, options) => checkOp(`ai.onnx.ml.${op}`, inputs, attrs, options);
const strings = (values, shape) => tensorOf(values, shape, 'string');
const longs = (values, shape) => tensorOf(values, shape, 'int64');
const range = (count) => Array.from({ length: count }, (_, i) => i);
const TRANSFORMS = ['NONE', 'LOGISTIC', 'SOFTMAX', 'SOFTMAX_ZERO'];

async function run(op, inputs, attrs, options) {
  const { bytes, feeds } = operatorModel(`ai.onnx.ml.${op}`, inputs, attrs, options);
  return Object.values(await runWeft(bytes, feeds));
}

describe('trees', () => {
  const MODES = ['LEQ', 'LT', 'GTE', 'GT', 'EQ', 'NEQ'].map((mode) => `BRANCH_${mode}`);
  // Few distinct values, so that features often equal thresholds.
  const rows = (dtype) =>
    tensorOf(
      range(70 * 4).map(() => random.pick([-1, 0, 1, 2, dtype === 'int64' ? 3 : Number.NaN])),
      [70, 4],
      dtype,
    );

  /** `targetsOf()` lists the targets to which a leaf gives a weight. */
  function forest(prefix, targetsOf, weight = () => random.float(-1, 1), trees = 5) {
    const attrs = {};
    function push(fields) {
      for (const [key, value] of Object.entries(fields)) attrs[key] = [...(attrs[key] ?? []), value];
    }
    function grow(tree, id, depth) {
      const isLeaf = depth === 0 || (id > 0 && random.int(0, 3) === 0);
      push({
        nodes_treeids: tree,
        nodes_nodeids: id,
        nodes_modes: isLeaf ? 'LEAF' : random.pick(MODES),
        nodes_featureids: random.int(0, 3),
        nodes_values: random.int(0, 1),
        nodes_truenodeids: isLeaf ? 0 : 2 * id + 1,
        nodes_falsenodeids: isLeaf ? 0 : 2 * id + 2,
        nodes_missing_value_tracks_true: random.int(0, 1),
      });
      for (const child of isLeaf ? [] : [1, 2]) grow(tree, 2 * id + child, depth - 1);
      for (const target of isLeaf ? targetsOf() : []) {
        push({
          [`${prefix}_treeids`]: tree,
          [`${prefix}_nodeids`]: id,
          [`${prefix}_ids`]: target,
          [`${prefix}_weights`]: weight(),
        });
      }
    }
    for (const tree of range(trees)) grow(tree, 0, tree === 2 ? 0 : 4);
    for (const key of ['nodes_values', `${prefix}_weights`]) attrs[key] = floats(attrs[key]);
    return attrs;
  }

  test.each(['SUM', 'AVERAGE', 'MIN', 'MAX'])('regressor, %s', async (aggregate_function) => {
    for (const [n_targets, dtype] of [
      [1, 'float32'],
      [3, 'float32'],
      [2, 'float64'],
    ]) {
      const trees = forest('target', () => (n_targets === 3 ? [random.int(0, 2)] : range(n_targets)));
      await check('TreeEnsembleRegressor', [rows(dtype)], {
        ...trees,
        n_targets,
        aggregate_function,
        // onnxruntime drops the base value of a target that no leaf reached.
        base_values: n_targets === 3 ? undefined : list(n_targets),
      });
    }
  });

  test("a leaf that repeats its index for each class, as skl2onnx's decision_leaf does, gives it once", async () => {
    const [leaves] = await check('TreeEnsembleRegressor', [tensorOf([-1, 1], [2, 1])], {
      n_targets: 1,
      nodes_treeids: [0, 0, 0],
      nodes_nodeids: [0, 1, 2],
      nodes_modes: ['BRANCH_LEQ', 'LEAF', 'LEAF'],
      nodes_featureids: [0, 0, 0],
      nodes_values: floats([0, 0, 0]),
      nodes_truenodeids: [1, 0, 0],
      nodes_falsenodeids: [2, 0, 0],
      target_treeids: [0, 0, 0, 0, 0, 0],
      target_nodeids: [1, 1, 1, 2, 2, 2],
      target_ids: [0, 0, 0, 0, 0, 0],
      target_weights: floats([1, 1, 1, 2, 2, 2]),
    });
    expectClose(leaves, tensorOf([1, 2], [2, 1]));
  });

  test.each(['SUM', 'AVERAGE', 'MIN', 'MAX'])('repeated weights, %s', async (aggregate_function) => {
    for (const n_targets of [1, 2]) {
      const trees = forest('target', () => [0, n_targets - 1, 0]);
      await check('TreeEnsembleRegressor', [rows('float32')], { ...trees, n_targets, aggregate_function });
    }
  });

  test.each(TRANSFORMS)('classifier, %s', async (post_transform) => {
    const classify = (attrs, dtype = 'float32') =>
      check('TreeEnsembleClassifier', [rows(dtype)], { post_transform, ...attrs }, { outputs: 2 });
    const three = { classlabels_strings: ['a', 'b', 'c'] };
    await classify({ ...forest('class', () => [random.int(0, 2)]), ...three });
    await classify({ ...forest('class', () => [0, 1, 2]), ...three, base_values: list(3) }, 'int64');
    const two = { classlabels_int64s: [5, 7] };
    await classify({ ...forest('class', () => [0]), ...two, base_values: list(1) });
    await classify({ ...forest('class', () => [1]), ...two });
    await classify({
      ...forest(
        'class',
        () => [0],
        () => random.pick([0, 0.1]),
        10,
      ),
      ...two,
    });
  });

  test('two classes that each have a score are told apart by the larger', async () => {
    const attrs = { ...forest('class', () => [0, 1]), classlabels_int64s: [5, 7] };
    const [labels, { data }] = await run('TreeEnsembleClassifier', [rows('float32')], attrs, { outputs: 2 });
    expectClose(labels, longs(range(70).map((i) => (data[2 * i + 1] > data[2 * i] ? 7 : 5))));
  });

  test('the probit', () =>
    check('TreeEnsembleRegressor', [rows('float32')], {
      ...forest(
        'target',
        () => [0],
        () => random.float(0.01, 0.05),
      ),
      n_targets: 1,
      post_transform: 'PROBIT',
    }));

  const stump = {
    n_targets: 1,
    nodes_treeids: [0, 0, 0],
    nodes_nodeids: [0, 1, 2],
    nodes_modes: ['BRANCH_LT', 'BRANCH_LT', 'LEAF'],
    nodes_featureids: [0, 0, 0],
    nodes_values: list(3),
    nodes_truenodeids: [1, 2, 0],
    nodes_falsenodeids: [2, 2, 0],
    target_treeids: [0],
    target_nodeids: [2],
    target_ids: [0],
    target_weights: list(1),
  };
  test.each([
    [{ nodes_truenodeids: [1, 0, 0] }, /cycle/],
    [{ nodes_falsenodeids: [0, 2, 0] }, /cycle/],
    [{ nodes_truenodeids: [1, 9, 0] }, /child/],
    [{ nodes_nodeids: [1, 1, 2] }, /used twice/],
    [{ nodes_featureids: [0, 4, 0] }, /read 5 features/],
    [{ nodes_featureids: [0, -1, 0] }, /feature -1/],
    [{ target_ids: [1] }, /target 1/],
    [{ target_nodeids: [3] }, /no node/],
    [{ nodes_values: list(2) }, /nodes_values has 2/],
  ])('refuses bad trees %#', (change, message) =>
    expect(run('TreeEnsembleRegressor', [t(2, 4)], { ...stump, ...change })).rejects.toThrow(message),
  );
});

describe('linear models and support vector machines', () => {
  const two = { outputs: 2 };
  test.each(TRANSFORMS)('linear, %s', async (post_transform) => {
    const linear = (count) => ({ post_transform, coefficients: list(count * 11), intercepts: list(count) });
    await check('LinearClassifier', [t(6, 11)], { ...linear(5), classlabels_ints: [9, 8, 7, 6, 5] }, two);
    await check(
      'LinearClassifier',
      [random.tensor([6, 11], 'float64')],
      { ...linear(1), classlabels_strings: ['no', 'yes'] },
      two,
    );
    await check('LinearRegressor', [t(6, 11)], { ...linear(3), targets: 3 });
    await check('LinearRegressor', [t(11)], linear(1));
  });

  test.each(['LINEAR', 'POLY', 'RBF', 'SIGMOID'])('the %s kernel', async (kernel_type) => {
    const kernel = { kernel_type, kernel_params: floats([0.2, 0.5, 3]) };
    for (const counts of [
      [2, 3],
      [2, 1, 3, 1],
    ]) {
      const [classes, supports] = [counts.length, counts.reduce((a, b) => a + b)];
      const pairs = (classes * (classes - 1)) / 2;
      const attrs = {
        ...kernel,
        classlabels_ints: range(classes).map((i) => 10 - i),
        vectors_per_class: counts,
        support_vectors: list(supports * 9),
        coefficients: list((classes - 1) * supports),
        rho: list(pairs),
      };
      for (const more of [{}, { post_transform: 'LOGISTIC' }, { prob_a: list(pairs), prob_b: list(pairs) }]) {
        await check('SVMClassifier', [t(8, 9)], { ...attrs, ...more }, two);
      }
    }
    const regressor = { ...kernel, n_supports: 5, support_vectors: list(45), coefficients: list(5), rho: list(1) };
    for (const one_class of [0, 1]) await check('SVMRegressor', [t(8, 9)], { ...regressor, one_class });
  });

  test('no support vectors', async () => {
    const attrs = { kernel_params: floats([0, 0, 0]), rho: list(1) };
    await check('SVMRegressor', [t(8, 9)], { ...attrs, coefficients: list(9) });
    await check('SVMClassifier', [t(8, 9)], { ...attrs, coefficients: list(27), classlabels_ints: [3, 4, 5] }, two);
  });

  test('refuses rows of the wrong length', () =>
    expect(run('LinearRegressor', [t(2, 3)], { coefficients: list(4) })).rejects.toThrow(/3 features: expected 4/));
});

test.each(
  [
    ['Scaler', [t(3, 5)], { offset: list(5), scale: list(5) }],
    ['Scaler', [longs([1, -2, 3])], { offset: list(1), scale: list(1) }],
    ...['MAX', 'L1', 'L2'].map((norm) => ['Normalizer', [tensorOf([1, -5, 2, 0, 0, 0], [2, 3])], { norm }]),
    [
      'Imputer',
      [tensorOf([1, Number.NaN, Number.NaN, 4], [2, 2])],
      { imputed_value_floats: list(2), replaced_value_float: float(Number.NaN) },
    ],
    ['Imputer', [tensorOf([1, 0, 2])], { imputed_value_floats: list(1) }],
    ['Imputer', [longs([1, -1, 2])], { imputed_value_int64s: [9], replaced_value_int64: -1 }],
    ['Binarizer', [t(3, 5)], { threshold: 0.25 }],
    ['ArrayFeatureExtractor', [t(2, 3, 5), longs([4, 0, 0, 1], [2, 2])], {}],
    ['ArrayFeatureExtractor', [strings(['a', 'b', 'c']), longs([2, 0])], {}],
    ['FeatureVectorizer', [t(2, 3), t(2, 1), t(2, 2)], { inputdimensions: [2, 3, 2] }],
    ['OneHotEncoder', [strings(['b', 'x', 'a', ''], [2, 2])], { cats_strings: ['a', 'b', ''] }],
    ['OneHotEncoder', [tensorOf([4, 2.5, 7])], { cats_int64s: [2, 4] }],
    [
      'CategoryMapper',
      [strings(['b', 'x'])],
      { cats_strings: ['a', 'b'], cats_int64s: [3, 4], default_int64: 8, default_string: '?' },
    ],
    [
      'CategoryMapper',
      [longs([4, 5])],
      { cats_strings: ['a', 'b'], cats_int64s: [3, 4], default_int64: 8, default_string: '?' },
    ],
    [
      'LabelEncoder',
      [tensorOf([Number.NaN, -0, 2])],
      { keys_floats: floats([0, Number.NaN]), values_strings: ['zero', 'nan'] },
      4,
    ],
    [
      'LabelEncoder',
      [longs([2n ** 53n + 1n, 2n ** 53n])],
      { keys_int64s: [2n ** 53n], values_floats: list(1), default_float: 0.5 },
      2,
    ],
    ['LabelEncoder', [longs([1, 5])], { classes_strings: ['a', 'b'], default_string: '?' }, 1],
  ].map(([op, inputs, attrs, version = 3]) => [op, inputs, attrs, version]),
)('%s %#', (op, inputs, attrs, version) => check(op, inputs, attrs, { opset: { 'ai.onnx.ml': version } }));

test('OneHotEncoder refuses an unknown category if told to', () =>
  expect(run('OneHotEncoder', [longs([1, 3])], { cats_int64s: [1, 2], zeros: 0 })).rejects.toThrow(/no category/));

// onnxruntime's Node binding has no maps, so these expect what the specification says.
describe('maps', () => {
  async function fromMap(op, key, dtype, entries, attrs) {
    const nodes = [node(`ai.onnx.ml.${op}`, ['x'], ['y'], attrs)];
    const bytes = model({ nodes, inputs: { x: { key, value: { dtype, shape: [] } } }, outputs: ['y'] });
    return (await runWeft(bytes, { x: new Map(entries) })).y;
  }

  test('ZipMap', async () => {
    const [maps] = await run('ZipMap', [tensorOf([1, 2, 3, 4], [2, 2])], { classlabels_strings: ['a', 'b'] });
    expect(maps.map((map) => Object.fromEntries(map))).toEqual([
      { a: 1, b: 2 },
      { a: 3, b: 4 },
    ]);
  });

  test('DictVectorizer', async () => {
    const y = await fromMap(
      'DictVectorizer',
      'string',
      'float32',
      [
        ['a', 4],
        ['c', 8],
      ],
      { string_vocabulary: [...'acbz'] },
    );
    expectClose(y, tensorOf([4, 8, 0, 0], [1, 4]));
  });

  test('CastMap', async () => {
    const cast = (attrs) =>
      fromMap(
        'CastMap',
        'int64',
        'string',
        [
          [3n, '7'],
          [1n, '2'],
        ],
        attrs,
      );
    expectClose(await cast({}), tensorOf([2, 7], [1, 2]));
    expectClose(await cast({ cast_to: 'TO_INT64', map_form: 'SPARSE', max_map: 5 }), longs([0, 2, 0, 7, 0], [1, 5]));
    await expect(cast({ map_form: 'SPARSE', max_map: 3 })).rejects.toThrow(/key 3/);
  });
});

describe('CDist', () => {
  const CDIST = 'com.microsoft.CDist';

  test.each(['sqeuclidean', 'euclidean'])('%s', async (metric) => {
    for (const dtype of ['float32', 'float64']) {
      for (const [rows, others, columns] of [
        [2, 4, 3],
        [5, 261, 19],
      ]) {
        const inputs = [random.tensor([rows, columns], dtype), random.tensor([others, columns], dtype)];
        await checkOp(CDIST, inputs, { metric }, { constants: [1] });
      }
    }
  });

  test('keeps small distances between large points', async () => {
    const inputs = [tensorOf([10000, 20000], [1, 2]), tensorOf([10000, 20000, 10003, 20004], [2, 2])];
    expectClose(await runOperator(CDIST, inputs, { metric: 'euclidean' }), [tensorOf([0, 5], [1, 2])], { atol: 0 });
  });

  test.each([
    [[2, 3], { metric: 'cosine' }, /cosine/],
    [[2, 4], {}, /\[2, 4\]/],
  ])('refuses %j with %j', (shape, attrs, message) =>
    expect(runOperator(CDIST, [random.tensor([2, 3]), random.tensor(shape)], attrs)).rejects.toThrow(message),
  );
});

describe('MurmurHash3', () => {
  const words = tensorOf(['', 'a', 'ab', 'abc', 'abcd', 'abcde', 'é', 'größer als 日本'], [2, 4], 'string');
  const numbers = ['int32', 'uint32', 'int64', 'uint64', 'float32', 'float64'].map((dtype) =>
    rng(3).tensor([7], dtype),
  );

  test.each([{}, { seed: 42, positive: 0 }, { seed: 2 ** 32 - 5 }, { seed: -1 }])('%j', async (attrs) => {
    for (const x of [words, ...numbers]) await checkOp('com.microsoft.MurmurHash3', [x], attrs);
  });
});
