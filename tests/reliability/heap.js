// Starts this test file's engine on a heap of its choosing, and lets the test take memory from under it.
import { loadWeft } from '../support/weft.js';

export const MIB = 2 ** 20;
const PAGE = 2 ** 16;

/** Call it before any load. Returns the engine's own `malloc`, which gives 0 on failure, and `free`. */
export async function startEngine(mostBytes) {
  const { Memory, instantiate } = WebAssembly;
  let exports;
  WebAssembly.Memory = new Proxy(Memory, {
    construct: (_, [limits]) => new Memory({ ...limits, maximum: mostBytes / PAGE }),
  });
  WebAssembly.instantiate = async (...args) => {
    const instance = await instantiate(...args);
    ({ exports } = instance);
    return instance;
  };
  try {
    await (await loadWeft(Buffer.from('{"outputs": []}'), { threads: 1 })).dispose();
  } finally {
    Object.assign(WebAssembly, { Memory, instantiate });
  }
  return { malloc: (bytes) => exports.malloc(bytes) >>> 0, free: exports.free };
}

/** Takes all that is free, in blocks of `largest` down to `smallest` bytes. Returns their addresses. */
export function fill({ malloc }, largest, smallest = 8) {
  const blocks = [];
  for (let size = largest; size >= smallest; size /= 2) {
    for (let address = malloc(size); address !== 0; address = malloc(size)) blocks.push(address);
  }
  return blocks;
}
