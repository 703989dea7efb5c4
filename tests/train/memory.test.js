// What training does to the memory of the engine that it shares.
import { memory } from 'weftnn';
import { dispose, init, ops, scope } from 'weftnn/ops';
import { grad, sgd, trainer } from 'weftnn/train';
import { failure, sum } from '../eager/support.js';
import { build, op } from '../passes/expressions.js';
import { MIB, startEngine } from '../reliability/heap.js';
import { loadWeft } from '../support/weft.js';

const ones = (count) => ({ dtype: 'float32', shape: [count], data: new Float32Array(count).fill(1) });
const squares = (x) => sum(ops.mul(x, x));

beforeAll(async () => {
  await startEngine(64 * MIB);
  await init({ threads: 1 });
});

test('after a memoryBudget, a model still reuses buffers that are somewhat too large', async () => {
  scope(() => void grad(squares, { memoryBudget: 1e6 })(ones(8)));
  const model = await loadWeft(build(op.Neg('x'), { x: ['n'] }).bytes, { threads: 1 });
  await model.run({ x: ones(MIB) });
  const { heapBytes } = await memory();
  for (let step = 1; step <= 8; step++) await model.run({ x: ones(MIB - step * 1024) });
  expect((await memory()).heapBytes).toBe(heapBytes);
  await model.dispose();
});

test('parameters that are read at each step need a scope, and the error says so', () => {
  const training = trainer(({ a, b }) => ops.add(squares(a), squares(b)), { a: ones(MIB / 4), b: ones(1) }, sgd());
  const stepAndRead = () => {
    training.step();
    return training.params;
  };
  for (let step = 0; step < 100; step++) scope(() => void stepAndRead());

  const copies = [];
  const error = failure(() => {
    for (let step = 0; step < 100; step++) copies.push(stepAndRead());
  });
  expect(error.code).toBe('out-of-memory');
  expect(error.message).toMatch(`${2 * copies.length} handles are alive: in a loop, make handles inside scope()`);
  dispose(copies);
  expect(training.step()).toBeGreaterThan(0);
  training.dispose();
});
