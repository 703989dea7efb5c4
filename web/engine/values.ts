// Copies values onto the engine's stack and off it.
import { DTYPES_BY_CODE, type DTypeInfo, type NumericArray } from '../base/dtypes.js';
import { classOf, describe, invalid, WeftError } from '../base/error.js';
import { checkTensor, type Feed, type Tensor, type TensorLike, tensor, type Value } from '../base/tensor.js';
import type { ValueInfo } from '../base/types.js';
import type { Engine } from './engine.js';
import { MAILBOX, MAX_RANK } from './native.js';

export const KIND = { none: 0, tensor: 1, sequence: 2, map: 3, gpuTensor: 4 } as const;

/** Says what the tensor about to be pushed is. */
export function announce({ mailbox }: Engine, type: DTypeInfo, shape: readonly number[], what: string): void {
  if (shape.length > MAX_RANK)
    throw new WeftError('limit', `${what} has rank ${shape.length}: the limit is ${MAX_RANK}`);
  mailbox[MAILBOX.dtype] = type.code;
  mailbox[MAILBOX.rank] = shape.length;
  for (let axis = 0; axis < shape.length; axis++) mailbox[MAILBOX.dims + axis] = shape[axis];
}

function pushTensor(engine: Engine, value: TensorLike, what: string): void {
  const type = checkTensor(value, what);
  const { shape, data } = value;
  const { native } = engine;
  announce(engine, type, shape, what);
  if (!ArrayBuffer.isView(data)) {
    for (const text of data) {
      if (typeof text !== 'string') throw invalid(`${what} holds ${describe(text)}: expected only strings`);
      engine.check(native.addString(text));
    }
    engine.check(native.pushStrings());
    return;
  }
  const address = engine.check(native.pushTensor());
  if (data.byteLength === 0) return;
  // A small array has no buffer until one is asked for, which costs more than the copy.
  if (type.array?.name === (data as NumericArray)[Symbol.toStringTag]) {
    engine.elements(type.array, address, data.byteLength).set(data as never);
  } else {
    engine.bytes(address, data.byteLength).set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  }
  if (type.bits < 8 || type.name === 'bool') engine.check(native.unpackTop());
}

/** `what` names the value in errors. `info` gives a Map's plain numbers their types. */
export function pushValue(engine: Engine, value: Feed, what: string, info?: ValueInfo): void {
  const { native } = engine;
  if (value === null) {
    engine.check(native.pushNone());
  } else if (Array.isArray(value)) {
    for (const item of value) {
      if (typeof item !== 'object' || item === null || Array.isArray(item)) {
        throw invalid(
          `${what} is an array that holds ${describe(item)}: expected a tensor, as tensor() makes, or an array of them`,
        );
      }
      pushValue(engine, item, `an item of ${what}`, info);
    }
    engine.check(native.pushSequence(value.length));
  } else if (typeof value === 'object' && !('dtype' in value) && classOf(value) === 'Map') {
    const map = value as ReadonlyMap<string | number, number>;
    const keys = [...map.keys()];
    const keyDtype = info?.keyDtype ?? (typeof keys[0] === 'string' ? 'string' : 'int64');
    pushTensor(engine, tensor(keys, undefined, keyDtype), what);
    pushTensor(engine, tensor([...map.values()], undefined, info?.keyDtype && info.dtype), what);
    engine.check(native.pushMap());
  } else {
    pushTensor(engine, value as TensorLike, what);
  }
}

/** Pushes them so that the first is on top. */
export function pushTensors(engine: Engine, tensors: readonly TensorLike[]): void {
  for (const value of tensors.toReversed()) pushTensor(engine, value, 'the tensor');
}

export function mailboxShape(mailbox: Float64Array): number[] {
  const shape: number[] = [];
  for (let axis = 0; axis < mailbox[MAILBOX.rank]; axis++) shape.push(mailbox[MAILBOX.dims + axis]);
  return shape;
}

function readTensor(engine: Engine, copied?: NumericArray): Tensor {
  const { native, mailbox } = engine;
  const { name, array } = DTYPES_BY_CODE.get(mailbox[MAILBOX.dtype]) as DTypeInfo;
  const bytes = mailbox[MAILBOX.bytes];
  const shape = mailboxShape(mailbox);
  if (!array) {
    const length = shape.reduce((count, size) => count * size, 1);
    return {
      dtype: name,
      shape,
      data: Array.from({ length }, (_, i) => engine.check(native.poppedString(i))),
    } as Tensor;
  }
  return { dtype: name, shape, data: copied ?? engine.copy(array, mailbox[MAILBOX.address], bytes) } as Tensor;
}

/** `copied` holds a tensor's elements, if they have been copied already. `takeFromGpu` is for one that is there. */
export function popValue(engine: Engine, copied?: NumericArray, takeFromGpu?: () => Value): Value {
  engine.check(engine.native.pop());
  const { mailbox } = engine;
  switch (mailbox[MAILBOX.kind]) {
    case KIND.tensor:
      return readTensor(engine, copied);
    case KIND.gpuTensor:
      return (takeFromGpu as () => Value)();
    case KIND.sequence:
      return Array.from({ length: mailbox[MAILBOX.bytes] }, () => popValue(engine));
    case KIND.map: {
      const keys = (popValue(engine) as Tensor<'string' | 'int64'>).data;
      const values = (popValue(engine) as Tensor).data;
      return new Map(Array.from(keys as ArrayLike<string | bigint>, (key, i) => [key, values[i]]));
    }
    default:
      return null;
  }
}
