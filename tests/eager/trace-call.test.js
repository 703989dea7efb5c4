// Functions as weftnn/train uses them. `traceCall` is in no entry point, so this takes all from the unbundled modules.
import { nodeHost } from '../../dist/engine/node-host.js';
import { hold, ops, tensor, WeftError } from '../../dist/entries/ops/common.js';
import { start } from '../../dist/ops/context.js';
import { traceCall } from '../../dist/ops/traced.js';
import { list } from './support.js';

beforeAll(() => start(nodeHost, { binary: process.env.WEFTNN_BINARY, threads: 2 }));

test('traces are equal if only the captured data differs', () => {
  const traceWith = (captured, factor) => traceCall((x) => ops.mul(ops.add(x, captured), factor), [1], { name: 'f' });
  const [first, second, third] = [traceWith(tensor([1]), 2), traceWith(tensor([5]), 2), traceWith(tensor([1]), 3)];
  expect([first.fn.equals(second.fn), first.fn.equals(third.fn)]).toEqual([true, false]);
  expect(list(first.fn.call(second.operands)[0])).toEqual([12]);
});

test('a donated handle survives a failure before its last use, and a view of it is never overwritten', () => {
  const state = hold(tensor([1, 2]));
  const view = ops.flatten(state);
  const { fn } = traceCall((x, i) => ops.add(x, ops.gather(x, i)), [state, 0n], { name: 'step' });
  expect(() => fn.call([state, 9n], { donate: 1 })).toThrow(WeftError);
  expect(list(fn.call([state, 1n], { donate: 1 })[0])).toEqual([3, 4]);
  expect([state.disposed, list(view)]).toEqual([true, [1, 2]]);
});
