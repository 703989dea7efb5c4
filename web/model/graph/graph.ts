import { describe, invalid, WeftError } from '../../base/error.js';
import { checkInteger, checkList, checkName, checkRecord } from '../../base/options.js';
import type { Scalar, Tensor, TensorLike } from '../../base/tensor.js';
import type { SaveOptions, ValueType } from '../../base/types.js';
import { DISPOSE, disposeWhenCollected, releaser } from '../../engine/disposal.js';
import type { Engine } from '../../engine/engine.js';
import { getEngine } from '../../engine/engines.js';
import type { Host } from '../../engine/host.js';
import type { Native } from '../../engine/native.js';
import type { AttributeChange, Handle } from '../../engine/records.js';
import { decodeType, encodeType, type TypeJson } from '../../engine/types.js';
import { popValue, pushTensors } from '../../engine/values.js';
import { saveModel } from '../save.js';
import { checkRef, checkRefs, decodePlain, encodePlain, encodingError } from './encode.js';
import type { GraphNode, GraphOptions, GraphPort, GraphValue, Ref } from './types.js';

export type Attribute = Scalar | readonly Scalar[] | TensorLike | Graph | { type: ValueType };

export interface NodeOptions {
  name?: string;
  /** How many outputs to make, or one entry for each: a name, the id of a value with no producer, or null to omit it. */
  outputs?: number | readonly (Ref | null)[];
  attributes?: Readonly<Record<string, Attribute | undefined>>;
  /** The outer values that its subgraphs read, in the order of their own captures. */
  captures?: readonly Ref[];
}

// No operator has nearly so many, and a slip should not allocate gigabytes.
const MOST_OPERANDS = 2 ** 20;

function checkCount(count: unknown, what: string): number {
  if (checkInteger(count, what, 0) > MOST_OPERANDS) throw invalid(`${what} is ${count}: the limit is ${MOST_OPERANDS}`);
  return count as number;
}

/**
 * An editable graph, from `createGraph` or `model.graph()`. It may be incomplete between edits, and is checked when it
 * is loaded or saved. Editing it never changes a model that was loaded from it.
 */
export class Graph {
  readonly #host: Host;
  /** @internal */
  readonly engine: Engine;
  #handle: Handle;

  /** @internal */
  constructor(host: Host, engine: Engine, handle: Handle) {
    this.#host = host;
    this.engine = engine;
    this.#handle = handle;
    disposeWhenCollected(this, releaser(engine, handle));
  }

  /** @internal */
  get handle(): Handle {
    if (this.#handle === 0) throw new WeftError('disposed', 'the graph was disposed');
    return this.#handle;
  }

  /** One checked call, which finds `tensors` on the stack. */
  #call<T>(body: (native: Native, graph: Handle) => T, tensors: TensorLike[] = []): T {
    const { engine, handle } = this;
    try {
      return engine.call((native) => {
        pushTensors(engine, tensors);
        return body(native, handle);
      });
    } catch (error) {
      throw encodingError(error);
    }
  }

  get inputs(): GraphPort[] {
    return this.#call((native, graph) => native.graphInputs(graph));
  }

  get outputs(): GraphPort[] {
    return this.#call((native, graph) => native.graphOutputs(graph));
  }

  /** Of a subgraph: the values that stand for its node's captures, with null for one that it does not read. */
  get captures(): (number | null)[] {
    return this.#call((native, graph) => native.graphCaptures(graph));
  }

  /** The elements of all constants, subgraphs included. */
  get parameterCount(): number {
    return this.#call((native, graph) => native.parameterCount(graph));
  }

  /** In the order in which they were added. */
  nodes(): GraphNode[] {
    return this.#call((native, graph) => native.nodeIds(graph)).map((id) => this.node(id));
  }

  values(): GraphValue[] {
    return this.#call((native, graph) => native.valueIds(graph)).map((id) => this.value(id));
  }

  hasNode(node: Ref): boolean {
    return this.#call((native, graph) => native.hasNode(graph, checkRef(node, 'the node')));
  }

  hasValue(value: Ref): boolean {
    return this.#call((native, graph) => native.hasValue(graph, checkRef(value, 'the value')));
  }

  node(node: Ref): GraphNode {
    const { engine } = this;
    const decode = (value: unknown): GraphNode['attributes'][string] => {
      if (value === undefined) return popValue(engine) as Tensor;
      const { type } = value as { type?: TypeJson };
      return type ? { type: decodeType(type) } : decodePlain(value);
    };
    return this.#call((native, graph) => {
      const { after, ...record } = engine.check(native.readNode(graph, checkRef(node, 'the node')));
      const attributes = Object.fromEntries(record.attributes.map(({ name, value }) => [name, decode(value)]));
      return { ...record, attributes, ...(after.length > 0 && { after }) };
    });
  }

  value(value: Ref): GraphValue {
    const record = this.#call((native, graph) => native.readValue(graph, checkRef(value, 'the value')));
    return { ...record, consumers: [...new Set(record.consumers)].sort((a, b) => a - b) };
  }

  /** Null for an input, a capture or a constant. */
  producer(value: Ref): GraphNode | null {
    const { producer } = this.value(value);
    return producer === null ? null : this.node(producer);
  }

  consumers(value: Ref): GraphNode[] {
    return this.value(value).consumers.map((id) => this.node(id));
  }

  /** The declared type or, for a node's output, what inference proves of the graph as it now is. */
  typeOf(value: Ref): ValueType {
    return decodeType(this.#call((native, graph) => native.typeOfValue(graph, checkRef(value, 'the value'))));
  }

  readConstant(value: Ref): Tensor {
    return this.#call((native, graph) => {
      this.engine.check(native.pushConstant(graph, checkRef(value, 'the value')));
      return popValue(this.engine) as Tensor;
    });
  }

  /** An editable copy of a node's subgraph. Put it back with `updateNode`. */
  subgraph(node: Ref, attribute: string): Graph {
    const handle = this.#call((native, graph) =>
      native.editSubgraph(graph, checkRef(node, 'the node'), checkName(attribute, 'the attribute')),
    );
    return new Graph(this.#host, this.engine, handle);
  }

  /** A value that nothing defines yet: an input, a capture, or the output of a node to come. Returns its id. */
  addValue(name = '', type: ValueType = {}): number {
    checkName(name, 'the name');
    const json = JSON.stringify(encodeType(type));
    return this.#call((native, graph) => native.addValue(graph, name, json));
  }

  /** Adds a value, and makes it the last input. Returns its id. */
  addInput(name: string, type: ValueType = {}): number {
    const id = this.addValue(name, type);
    this.setInputs([...this.inputs.map(({ value }) => value), id]);
    return id;
  }

  /** Copies the tensor. Returns the value's id. */
  addConstant(tensor: TensorLike, name = ''): number {
    return this.#call((native, graph) => native.addConstant(graph, checkName(name, 'the name')), [tensor]);
  }

  /** Gives a constant other elements, or makes a constant of a value that has no producer. */
  setConstant(value: Ref, tensor: TensorLike): void {
    this.#call((native, graph) => native.setConstant(graph, checkRef(value, 'the value')), [tensor]);
  }

  /** `op` is ONNX's name, with the meaning of the newest opset. An omitted input is null. */
  addNode(op: string, inputs: readonly (Ref | null)[], options: NodeOptions = {}): GraphNode {
    const { name = '', outputs = 1, attributes, captures = [] } = checkRecord(options, 'options');
    const tensors: TensorLike[] = [];
    const node = {
      op: checkName(op, 'the operator'),
      name: checkName(name, 'the name'),
      inputs: checkRefs(inputs, 'inputs', true),
      outputs:
        typeof outputs === 'number'
          ? Array(checkCount(outputs, 'outputs')).fill('')
          : checkRefs(outputs, 'outputs', true),
      captures: checkRefs(captures, 'captures', false),
      attributes: encodeAttributes(this.engine, attributes, tensors),
    };
    return this.node(this.#call((native, graph) => native.addNode(graph, node), tensors));
  }

  /** Adds a node with one new output, and returns the id of that. */
  apply(op: string, inputs: readonly (Ref | null)[], attributes?: NodeOptions['attributes']): number {
    return this.addNode(op, inputs, { attributes }).outputs[0] as number;
  }

  /** Sets the attributes given, removes those given as undefined, and leaves the others. */
  updateNode(node: Ref, changes: Pick<NodeOptions, 'attributes' | 'captures'>): void {
    const { attributes, captures } = checkRecord(changes, 'changes');
    const tensors: TensorLike[] = [];
    const encoded = encodeAttributes(this.engine, attributes, tensors);
    const refs = captures === undefined ? undefined : checkRefs(captures, 'captures', false);
    this.#call(
      (native, graph) => native.updateNode(graph, checkRef(node, 'the node'), { attributes: encoded, captures: refs }),
      tensors,
    );
  }

  /** Its outputs stay, for another node, an input or a constant to take over. */
  removeNode(node: Ref): void {
    this.#call((native, graph) => native.removeNode(graph, checkRef(node, 'the node')));
  }

  /** Nothing may compute or read it. */
  removeValue(value: Ref): void {
    this.#call((native, graph) => native.removeValue(graph, checkRef(value, 'the value')));
  }

  replaceInput(node: Ref, index: number, value: Ref | null): void {
    const ref = value === null ? null : checkRef(value, 'the value');
    this.#call((native, graph) =>
      native.replaceInput(graph, checkRef(node, 'the node'), checkCount(index, 'the index'), ref),
    );
  }

  /** Makes every node and output that reads `from` read `to`, except the node that computes `to`. */
  replaceUses(from: Ref, to: Ref): void {
    this.#call((native, graph) => native.replaceUses(graph, checkRef(from, 'from'), checkRef(to, 'to')));
  }

  /** Changes the given parts of the declared type of an input or a capture, or of a value that is to become one. */
  setType(value: Ref, type: ValueType): void {
    const old = this.value(value).producer === null ? this.typeOf(value) : {};
    const json = JSON.stringify(encodeType({ ...old, ...checkRecord(type, 'the type') }));
    this.#call((native, graph) => native.setType(graph, value, json));
  }

  setInputs(values: readonly Ref[]): void {
    const ports = checkRefs(values, 'inputs', false).map((ref) => ({ name: '', value: ref as Ref }));
    this.#call((native, graph) => native.setInputs(graph, ports));
  }

  /** A list of values, or values by the names that the outputs are to have. */
  setOutputs(values: readonly (Ref | GraphPort)[] | Readonly<Record<string, Ref>>): void {
    if (typeof values !== 'object') throw invalid(`outputs is ${describe(values)}: expected an array or an object`);
    const given = Array.isArray(values)
      ? checkList<Ref | GraphPort>(values, 'outputs').map((item) =>
          typeof item === 'object' && item !== null ? item : { name: '', value: item },
        )
      : Object.entries(checkRecord(values, 'outputs')).map(([name, value]) => ({ name, value }));
    const ports = given.map(({ name, value }) => ({
      name: checkName(name, 'a name'),
      value: checkRef(value, 'an output'),
    }));
    this.#call((native, graph) => native.setOutputs(graph, ports));
  }

  setCaptures(values: readonly (Ref | null)[]): void {
    this.#call((native, graph) => native.setCaptures(graph, checkRefs(values, 'captures', true)));
  }

  /** @internal A checked model, which the caller must release. */
  snapshot(): Handle {
    return this.#call((native, graph) => native.snapshotGraph(graph));
  }

  /** As `model.save`, but writes the graph as it is, with nothing folded. */
  save(options?: SaveOptions & { to?: undefined }): Promise<Uint8Array>;
  save(options: SaveOptions): Promise<Uint8Array | undefined>;
  async save(options: SaveOptions = {}): Promise<Uint8Array | undefined> {
    return saveModel(this.#host, this.engine, this.snapshot(), options);
  }

  /** Models that were loaded from it, and graphs that hold it as a subgraph, are not affected. */
  dispose(): void {
    this.engine.release(this.#handle);
    this.#handle = 0;
  }

  [DISPOSE](): void {
    this.dispose();
  }
}

/** @internal Tensors are added to `tensors`, to be pushed. */
export function encodeAttributes(
  engine: Engine,
  attributes: NodeOptions['attributes'],
  tensors: TensorLike[],
): AttributeChange[] {
  return Object.entries(checkRecord(attributes ?? {}, 'attributes')).map(([name, value]) => {
    if (value === undefined) return { name };
    if (value instanceof Graph) {
      if (value.engine !== engine) throw invalid(`the subgraph "${name}" was made with another binary`);
      return { name, graph: value.handle };
    }
    if (typeof value === 'object' && value !== null && 'data' in value) {
      tensors.push(value);
      return { name, isTensor: true };
    }
    const isType = typeof value === 'object' && value !== null && 'type' in value;
    return { name, json: JSON.stringify(isType ? { type: encodeType(value.type) } : encodePlain(name, value)) };
  });
}

/** @internal */
export async function emptyGraph(host: Host, options: GraphOptions = {}): Promise<Graph> {
  const { name = 'graph', binary } = checkRecord(options, 'options');
  checkName(name, 'name');
  const engine = await getEngine(host, binary);
  return new Graph(
    host,
    engine,
    engine.call((native) => native.createGraph(name)),
  );
}
