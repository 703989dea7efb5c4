// A user's TypeScript, compiled against the built declarations.
import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { npmTool } from '../../scripts/format.mjs';
import { attempt, root } from '../../scripts/process.mjs';
import { createProject } from '../support/project.js';

const APP = `
import { type DType, load, type Tensor, type TensorLike, tensor } from 'weftnn';
import { ops, trace } from 'weftnn/ops';
import * as ort from 'weftnn/ort';
import { partition } from 'weftnn/pipeline';
import { grad } from 'weftnn/train';

type Same<A, B> = [A, B] extends [B, A] ? (0 extends 1 & A ? false : true) : false;
const typeOf = <Actual>(_: Actual) => ({ is: <Expected>(_: Same<Actual, Expected>) => {} });

typeOf(tensor(new Float32Array(6)).data).is<Float32Array>(true);
typeOf(tensor(new Float32Array(6), [2, 3])).is<Tensor<'float32'>>(true);
typeOf(tensor(new BigInt64Array(1))).is<Tensor<'int64'>>(true);
typeOf(tensor(new Uint16Array(1))).is<Tensor<'uint16'>>(true);
typeOf(tensor(new Uint8ClampedArray(1))).is<Tensor<'uint8'>>(true);
typeOf(tensor([[1, 2], [3, 4]])).is<Tensor<'float32'>>(true);
typeOf(tensor([101, 102], [1, 2], 'int64').data).is<BigInt64Array>(true);
typeOf(tensor(new Float32Array(1), undefined, 'float16').data).is<Uint16Array>(true);
// An empty array makes a float32 tensor, whatever its declared type.
typeOf(tensor([] as bigint[])).is<Tensor>(true);

await using model = await load('model.onnx');
const { y } = await model.run({ x: tensor([1, 2]) });
if (y.dtype === 'float32') typeOf(y.data).is<Float32Array>(true);
if (y.dtype === 'string') typeOf(y.data).is<string[]>(true);
if (y.dtype === 'int64' || y.dtype === 'int32') typeOf(y.data).is<BigInt64Array | Int32Array>(true);
// @ts-expect-error its dtype is not known
export const untested: Float32Array = y.data;
// @ts-expect-error the data is not that of the dtype
export const mismatched: Tensor = { dtype: 'int64', shape: [1], data: new Float32Array(1) };

const { dtype } = model.inputs[0];
await model.run({ x: y, a: tensor([1], [1], dtype), b: { dtype, shape: [1], data: new Float32Array(1) } });
export const asFeed = <T extends DType>(value: Tensor<T>): TensorLike => value;

using square = trace((x) => ops.mul(x, x));
using handle = ops.relu(tensor([1, 2]));
const read = handle.read();
if (read.dtype === 'float32') typeOf(read.data).is<Float32Array>(true);
export const others = [square, grad, partition, ort.InferenceSession];
`;

const PAGE = `
import { Tensor } from 'weftnn/ort';
export const pixels: ImageData = (await Tensor.fromImage(new Image())).toImageData();
`;

const { dir, write, remove } = createProject();
afterAll(remove);
write({ 'app.ts': APP, 'page.ts': PAGE });
mkdirSync(join(dir, 'node_modules'));
symlinkSync(root, join(dir, 'node_modules', 'weftnn'), 'junction');

const nodeTypes = ['--types', 'node', '--typeRoots', join(root, 'node_modules', '@types')];

test.each([
  ['Node, without the DOM', ['--module', 'nodenext', '--lib', 'es2022', ...nodeTypes, 'app.ts']],
  ['a page, without the types of Node', ['--module', 'preserve', '--lib', 'es2022,dom', 'app.ts', 'page.ts']],
  ['a worker', ['--module', 'preserve', '--lib', 'es2022,webworker', 'app.ts']],
])(
  'tensors narrow, and the declarations compile, for %s',
  async (_, flags) => {
    const args = ['--noEmit', '--strict', '--skipLibCheck', 'false', '--target', 'es2022', ...flags];
    expect(await attempt(npmTool('tsc'), args, { cwd: dir, stdio: 'pipe' })).toMatchObject({ output: '', status: 0 });
  },
  120_000,
);
