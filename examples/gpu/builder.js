// Builds ONNX files with seeded weights, so that a comparison downloads nothing.

const product = (shape) => shape.reduce((count, size) => count * size, 1);

export class Builder {
  #state = 1;

  /** @param {import('weftnn').Graph} graph */
  constructor(graph) {
    this.graph = graph;
  }

  /** @returns {number} 32 random bits */
  #bits() {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return this.#state;
  }

  /**
   * Floats that are spread evenly about `mean`.
   * @param {number[]} shape
   * @param {number} deviation
   * @returns {import('weftnn').Tensor<'float32'>}
   */
  random(shape, deviation, mean = 0) {
    const data = new Float32Array(product(shape));
    const factor = (deviation * Math.sqrt(3)) / 2 ** 31;
    for (let i = 0; i < data.length; i++) data[i] = mean + this.#bits() * factor;
    return { dtype: 'float32', shape, data };
  }

  /** @param {number[]} shape @param {number} deviation */
  weight(shape, deviation, mean = 0) {
    return this.graph.addConstant(this.random(shape, deviation, mean));
  }

  /** Two 4-bit values in each, which are as often above their middle as below. @param {number[]} shape */
  nibbles(shape) {
    const data = new Uint8Array(product(shape));
    for (let i = 0; i < data.length; i++) {
      const bits = this.#bits();
      data[i] = (bits & 0x0f || 0x08) | (bits & 0xf0 || 0x80);
    }
    return this.graph.addConstant({ dtype: 'uint8', shape, data });
  }

  /** @param {number} value */
  real(value) {
    return this.graph.addConstant({ dtype: 'float32', shape: [], data: Float32Array.of(value) });
  }

  /** @param {...number} values */
  ints(...values) {
    return this.graph.addConstant({ dtype: 'int64', shape: [values.length], data: BigInt64Array.from(values, BigInt) });
  }

  /** @param {string} op @param {(number | null)[]} inputs @param {object} [attributes] */
  op(op, inputs, attributes) {
    return this.graph.apply(op, inputs, attributes);
  }
}

/**
 * @template T
 * @param {typeof import('weftnn').createGraph} createGraph
 * @param {(builder: Builder) => T} describe
 * @returns {Promise<T & { bytes: Uint8Array }>}
 */
export async function buildModel(createGraph, describe) {
  const graph = await createGraph();
  try {
    const description = describe(new Builder(graph));
    return { ...description, bytes: await graph.save({ format: 'onnx' }) };
  } finally {
    graph.dispose();
  }
}

/** y = -x, for a vector of any length. @param {typeof import('weftnn').createGraph} createGraph */
export const buildTrivialModel = (createGraph) =>
  buildModel(createGraph, (b) => {
    b.graph.setOutputs({ y: b.op('Neg', [b.graph.addInput('x', { dtype: 'float32', shape: ['length'] })]) });
  });
