// ONNX's messages, through protobufjs and ONNX's own schema, so that tests share no code with the reader they test.
import { dirname, join } from 'node:path';
import protobuf from 'protobufjs';
import { ensureOnnxPackage } from '../../scripts/setup/onnx-package.mjs';
import { DTYPES, dtypeInfo, storageOf } from './dtypes.js';

const { schema, data } = await ensureOnnxPackage();
const root = new protobuf.Root();
root.resolvePath = (_origin, target) => join(dirname(schema), target.split('/').pop());
root.loadSync('onnx-data.proto');

/** The folder that holds `node/<case>/`. */
export const onnxData = data;

const messageType = (name) => root.lookupType(`onnx.${name}`);

/** Decodes a message by its name, such as 'ModelProto'. Fields are in camel case. */
export const decodeMessage = (name, bytes) => messageType(name).decode(bytes);

export function encodeMessage(name, message) {
  return new Uint8Array(messageType(name).encode(message).finish());
}

/** A 64-bit field's value. protobufjs takes it in two halves. */
export function long(value) {
  const big = BigInt(value);
  return { low: Number(BigInt.asIntN(32, big)), high: Number(BigInt.asIntN(32, big >> 32n)) };
}

const toBigInt = (value) =>
  typeof value === 'number' ? BigInt(value) : (BigInt(value.high) << 32n) | BigInt(value.low >>> 0);
const text = (bytes) => new TextDecoder('utf-8', { ignoreBOM: true }).decode(bytes);
const dtypeOf = (id) => Object.keys(DTYPES).find((name) => DTYPES[name].id === id);

export function toTensorProto({ dtype, shape, data }, name) {
  const proto = { name, dataType: dtypeInfo(dtype).id, dims: shape };
  if (dtype === 'string') return { ...proto, stringData: data.map((string) => Buffer.from(string)) };
  return { ...proto, rawData: Buffer.from(data.buffer, data.byteOffset, data.byteLength) };
}

function tensorData(proto, dtype) {
  const { array } = dtypeInfo(dtype);
  if (dtype === 'string') return proto.stringData.map(text);
  if (proto.rawData?.length) return storageOf(dtype, proto.rawData);
  if (array === Float32Array) return array.from(proto.floatData);
  if (array === Float64Array) return array.from(proto.doubleData);
  if (dtype === 'int64') return array.from(proto.int64Data, toBigInt);
  if (dtype === 'uint64') return array.from(proto.uint64Data, toBigInt);
  if (dtype === 'uint32') return array.from(proto.uint64Data, (value) => Number(toBigInt(value)));
  return array.from(proto.int32Data);
}

export function fromTensorProto(proto) {
  const dtype = dtypeOf(proto.dataType);
  return { dtype, shape: proto.dims.map((dim) => Number(toBigInt(dim))), data: tensorData(proto, dtype) };
}

function fromSequenceProto(proto) {
  return [
    ...proto.tensorValues.map(fromTensorProto),
    ...proto.sequenceValues.map(fromSequenceProto),
    ...proto.mapValues.map(fromMapProto),
    ...proto.optionalValues.map(fromOptionalProto),
  ];
}

function fromMapProto(proto) {
  const keys = dtypeOf(proto.keyType) === 'string' ? proto.stringKeys.map(text) : proto.keys.map(toBigInt);
  const values = proto.values ? fromSequenceProto(proto.values) : [];
  return new Map(keys.map((key, i) => [key, values[i]]));
}

function fromOptionalProto(proto) {
  if (proto.tensorValue) return fromTensorProto(proto.tensorValue);
  if (proto.sequenceValue) return fromSequenceProto(proto.sequenceValue);
  if (proto.mapValue) return fromMapProto(proto.mapValue);
  return proto.optionalValue ? fromOptionalProto(proto.optionalValue) : null;
}

export const decodeTensor = (bytes) => fromTensorProto(decodeMessage('TensorProto', bytes));
export const decodeSequence = (bytes) => fromSequenceProto(decodeMessage('SequenceProto', bytes));
export const decodeMap = (bytes) => fromMapProto(decodeMessage('MapProto', bytes));
export const decodeOptional = (bytes) => fromOptionalProto(decodeMessage('OptionalProto', bytes));

/** Decodes whichever message holds a value of this TypeProto. */
export function decodeValue(bytes, type) {
  if (type.sequenceType) return decodeSequence(bytes);
  if (type.mapType) return decodeMap(bytes);
  return type.optionalType ? decodeOptional(bytes) : decodeTensor(bytes);
}
