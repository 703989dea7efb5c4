import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { root } from '../../scripts/process.mjs';

const PEERS = {
  'onnxruntime-web': 'onnxruntime-web/dist/ort-wasm-simd-threaded.wasm',
  'LiteRT.js': '@litertjs/core/wasm/litert_wasm_internal.wasm',
};

/** The raw and gzipped bytes of each engine binary that is built, and of the peers'. */
export function engineSizes() {
  const engine = join(root, 'dist', 'engine');
  const ours = (existsSync(engine) ? readdirSync(engine) : []).filter(
    (file) => file.endsWith('.wasm') || file === 'gpu.js',
  );
  const files = [
    ...ours.map((file) => [`weftnn ${file}`, join(engine, file)]),
    ...Object.entries(PEERS).map(([name, file]) => [name, join(root, 'node_modules', file)]),
  ];
  return files.map(([name, file]) => {
    const bytes = readFileSync(file);
    return { name, raw: bytes.length, gzip: gzipSync(bytes, { level: 9 }).length };
  });
}
