// Node gets bundles, which must behave as the modules that they were made from.
import * as weftnn from 'weftnn';
import * as ops from 'weftnn/ops';
import * as ort from 'weftnn/ort';
import * as pipeline from 'weftnn/pipeline';
import * as train from 'weftnn/train';

test('every exported class has the name that it is exported by', () => {
  const classes = [weftnn, ops, ort, pipeline, train]
    .flatMap(Object.entries)
    .filter(([, value]) => typeof value === 'function' && String(value).startsWith('class'));
  expect(classes.map(([, value]) => value.name)).toEqual(classes.map(([name]) => name));
  expect(classes.map(([name]) => name)).toEqual(expect.arrayContaining(['Handle', 'InferenceSession', 'Tensor']));
});

test('the entry points share their classes and their engine', async () => {
  expect(ops.WeftError).toBe(weftnn.WeftError);
  await ops.init({ threads: 1 });
  const before = (await weftnn.memory()).liveBytes;
  const handle = ops.hold(ops.tensor(new Float32Array(1024)));
  expect((await weftnn.memory()).liveBytes).toBe(before + 4096);
  handle.dispose();
});
