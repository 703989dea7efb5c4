// What a row's work amounts to, and the most that one core can do with WebAssembly's 128-bit vectors.

const SUMS = 10;
const FACTOR = SUMS + 1;

/** A module whose function `run(n)` does n rounds of independent fused multiply-adds, in registers alone. */
function multiplyAddLoop() {
  const [GET, SET, TEE, SIMD] = [0x20, 0x21, 0x22, 0xfd];
  const sums = Array.from({ length: SUMS }, (_, i) => i + 1);
  const start = (local) => [GET, 0, 0x41, local, 0x6a, 0xb2, SIMD, 0x13, SET, local]; // splat(float(n + local))
  const step = (local) => [GET, FACTOR, GET, FACTOR, GET, local, SIMD, 0x85, 0x02, SET, local]; // relaxed_madd
  const countDown = [GET, 0, 0x41, 1, 0x6b, TEE, 0, 0x0d, 0];
  const total = [GET, FACTOR, ...sums.flatMap((local) => [GET, local, SIMD, 0xe4, 0x01]), SIMD, 0x1f, 0];
  const loop = [0x03, 0x40, ...sums.flatMap(step), ...countDown, 0x0b];
  const body = [1, FACTOR, 0x7b, ...[...sums, FACTOR].flatMap(start), ...loop, ...total, 0x0b];
  const sized = (bytes) => [(bytes.length & 127) | 128, bytes.length >> 7, ...bytes];
  const sections = [
    [1, ...sized([1, 0x60, 1, 0x7f, 1, 0x7d])],
    [3, ...sized([1, 0])],
    [7, ...sized([1, 3, ...Buffer.from('run'), 0, 0])],
    [10, ...sized([1, ...sized(body)])],
  ];
  return new WebAssembly.Module(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0, ...sections.flat()]));
}

/** GFLOP/s: the best of many short turns. */
export function measurePeak() {
  const { run } = new WebAssembly.Instance(multiplyAddLoop()).exports;
  const rounds = 5e6;
  const rates = Array.from({ length: 100 }, () => {
    const start = performance.now();
    run(rounds);
    return (rounds * SUMS * 8) / (performance.now() - start) / 1e6;
  });
  return Math.max(...rates);
}

const product = (sizes) => sizes.reduce((a, b) => a * b, 1);
const alongRows = ([a], [y]) => product(y) * a.at(-1);
const overWindows = ([, w], [y]) => product(y) * product(w.slice(1));

const MULTIPLICATIONS = {
  MatMul: alongRows,
  MatMulInteger: alongRows,
  'com.microsoft.MatMulNBits': alongRows,
  Gemm: ([a], [y]) => product(a) * y[1],
  Conv: overWindows,
  ConvInteger: overWindows,
  ConvTranspose: ([x, w]) => product(x) * product(w.slice(1)),
};

/** Multiplications and additions in the products and convolutions of the graph as its file has it. */
export async function countOperations({ path, feeds }) {
  const { load } = await import('weftnn');
  const model = await load(path, { optimize: false });
  const shapes = (values) => values.map((value) => value?.shape);
  let count = 0;
  await model.run(feeds, {
    verbose({ op, inputs, outputs }) {
      count += 2 * (MULTIPLICATIONS[op]?.(shapes(inputs), shapes(outputs)) ?? 0);
    },
  });
  await model.dispose();
  return count;
}
