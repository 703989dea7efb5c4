// Builds ONNX models in a few lines. The results are plain protobufjs messages, which a test may edit before `model`.
import { dtypeInfo, isTensor } from './dtypes.js';
import { encodeMessage, long, toTensorProto } from './proto.js';

export { tensorOf, valuesOf } from './dtypes.js';
export * from './proto.js';

const DEFAULT_OPSETS = { '': 23, 'ai.onnx.ml': 3 };

const ATTRIBUTE_TYPES = {
  f: 1,
  i: 2,
  s: 3,
  t: 4,
  g: 5,
  floats: 6,
  ints: 7,
  strings: 8,
  tensors: 9,
  graphs: 10,
  sparseTensor: 11,
  tp: 13,
};
const LIST_FIELDS = { f: 'floats', i: 'ints', s: 'strings', t: 'tensors', g: 'graphs' };

/** An attribute whose AttributeProto fields are given outright. */
class Explicit {
  constructor(field, value, more = { [field]: value }) {
    this.fields = { type: ATTRIBUTE_TYPES[field], ...more };
  }
}

/** A FLOAT attribute, even if its value is whole. */
export const float = (value) => new Explicit('f', value);
export const floats = (values) => new Explicit('floats', Array.from(values));
/** A TYPE_PROTO attribute, from a type as `graph` takes them. */
export const typeAttribute = (type) => new Explicit('tp', toTypeProto(type));
/** A sparse tensor, as an attribute or an initializer. */
export const sparse = ({ values, indices, shape }) =>
  new Explicit('sparseTensor', { values: toTensorProto(values), indices: toTensorProto(indices), dims: shape });
/** In a function's body, the caller's attribute. `field` is AttributeProto's: 'f', 'i', 'ints' and so on. */
export const attributeRef = (name, field) => new Explicit(field, undefined, { refAttrName: name });

function fieldOf(value) {
  if (typeof value === 'string') return 's';
  if (typeof value === 'number') return Number.isInteger(value) ? 'i' : 'f';
  if (typeof value === 'bigint' || typeof value === 'boolean') return 'i';
  if (isTensor(value)) return 't';
  if (value?.node) return 'g';
  throw new Error(`cannot make an attribute of ${value}`);
}

function toAttribute([name, value]) {
  if (value instanceof Explicit) return { name, ...value.fields };
  const isList = Array.isArray(value) || ArrayBuffer.isView(value);
  const items = isList ? Array.from(value) : [value];
  const kinds = items.map(fieldOf);
  const kind = kinds.includes('f') ? 'f' : (kinds[0] ?? 'i');
  const convert = { i: long, s: (string) => Buffer.from(string), t: toTensorProto }[kind] ?? ((item) => item);
  const converted = items.map((item) => convert(item));
  const field = isList ? LIST_FIELDS[kind] : kind;
  return { name, type: ATTRIBUTE_TYPES[field], [field]: isList ? converted : converted[0] };
}

const toAttributes = (attrs) =>
  Object.entries(attrs ?? {})
    .filter(([, value]) => value !== undefined)
    .map(toAttribute);

/** `op` may carry its domain, as in 'com.microsoft.Gelu'. An omitted input or output is '' or null. */
export function node(op, inputs, outputs, attrs = {}, { domain, name } = {}) {
  const dot = op.lastIndexOf('.');
  const names = (list) => [list].flat().map((item) => item ?? '');
  return {
    name,
    opType: op.slice(dot + 1),
    domain: domain ?? op.slice(0, Math.max(dot, 0)),
    input: names(inputs),
    output: names(outputs),
    attribute: toAttributes(attrs),
  };
}

function toDimension(dim) {
  if (dim === null || dim === undefined) return {};
  return typeof dim === 'string' ? { dimParam: dim } : { dimValue: dim };
}

function toTypeProto(type) {
  if (Array.isArray(type)) return toTypeProto({ sequence: { dtype: type[0]?.dtype ?? 'float32' } });
  if (type?.sequence) return { sequenceType: { elemType: toTypeProto(type.sequence) } };
  if (type?.optional) return { optionalType: { elemType: toTypeProto(type.optional) } };
  if (type?.key) return { mapType: { keyType: dtypeInfo(type.key).id, valueType: toTypeProto(type.value) } };
  if (!type?.dtype) return undefined;
  return {
    tensorType: { elemType: dtypeInfo(type.dtype).id, shape: type.shape && { dim: type.shape.map(toDimension) } },
  };
}

/** `[name, value]` pairs from `{ name: value }`, or from a list of names and `{ name, ...value }`. */
function named(collection) {
  if (!Array.isArray(collection)) return Object.entries(collection);
  return collection.map((item) => (typeof item === 'string' ? [item] : [item.name, item]));
}

const toValueInfos = (values) => named(values).map(([name, type]) => ({ name, type: toTypeProto(type) }));

/**
 * `inputs`, `outputs` and `valueInfo` are `{ name: type }`, or lists of `{ name, ...type }` and bare names.
 * A type is `{ dtype, shape? }` (so the feeds will do), `{ sequence: type }`, `{ optional: type }` or `{ key, value }`.
 * A dimension is a number, a symbol or null. `initializers` is `{ name: tensor }` or a list of `{ name, ...tensor }`.
 */
export function graph({ nodes = [], inputs = [], outputs = [], initializers = [], valueInfo = [], name = 'graph' }) {
  const constants = named(initializers);
  return {
    name,
    node: nodes,
    input: toValueInfos(inputs),
    output: toValueInfos(outputs),
    valueInfo: toValueInfos(valueInfo),
    initializer: constants.filter(([, value]) => isTensor(value)).map(([key, value]) => toTensorProto(value, key)),
    sparseInitializer: constants
      .filter(([, value]) => !isTensor(value))
      .map(([key, { fields }]) => ({ ...fields.sparseTensor, values: { ...fields.sparseTensor.values, name: key } })),
  };
}

function domainsOf(nodes) {
  const subgraphs = ({ attribute }) => attribute.flatMap(({ g, graphs = [] }) => (g ? [g] : graphs));
  return nodes.flatMap((item) => [item.domain, ...subgraphs(item).flatMap((inner) => domainsOf(inner.node))]);
}

function opsetImports(nodes, opset) {
  const versions = typeof opset === 'number' ? { '': opset } : (opset ?? {});
  const domains = new Set(['', ...Object.keys(versions), ...domainsOf(nodes)]);
  return [...domains].map((domain) => ({ domain, version: versions[domain] ?? DEFAULT_OPSETS[domain] ?? 1 }));
}

/**
 * The bytes of a model, from the fields of `graph` or from a finished `graph`.
 * `opset` is the default domain's version, or `{ domain: version }`; other domains in use are imported too.
 * `functions` is a list of `{ name, domain, inputs, outputs, nodes, attributes?: names, defaults?, opset? }`.
 */
export function model({ opset, functions = [], irVersion = 13, metadata = {}, ...fields }) {
  const main = fields.graph ?? graph(fields);
  return encodeMessage('ModelProto', {
    irVersion,
    graph: main,
    opsetImport: opsetImports([...main.node, ...functions.flatMap(({ nodes }) => nodes)], opset),
    metadataProps: Object.entries(metadata).map(([key, value]) => ({ key, value })),
    functions: functions.map((fn) => ({
      name: fn.name,
      domain: fn.domain,
      overload: fn.overload,
      input: fn.inputs,
      output: fn.outputs,
      node: fn.nodes,
      attribute: fn.attributes,
      attributeProto: toAttributes(fn.defaults),
      opsetImport: opsetImports(fn.nodes, fn.opset ?? opset),
    })),
  });
}

/**
 * A model of one operator, and its feeds. Inputs are named x0, x1…, and outputs y0, y1…; a null input is omitted.
 * `constants` lists the inputs that become initializers.
 */
export function operatorModel(op, inputs, attrs = {}, { outputs = 1, opset, constants = [] } = {}) {
  const feeds = {};
  const initializers = {};
  const inputNames = inputs.map((value, i) => {
    if (value === null || value === undefined) return '';
    (constants.includes(i) ? initializers : feeds)[`x${i}`] = value;
    return `x${i}`;
  });
  const outputNames = Array.from({ length: outputs }, (_, i) => `y${i}`);
  const nodes = [node(op, inputNames, outputNames, attrs)];
  return { bytes: model({ nodes, inputs: feeds, outputs: outputNames, initializers, opset }), feeds };
}
