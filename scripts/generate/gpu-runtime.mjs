// Makes dist/engine/gpu.js: the code that drives a GPUDevice, with the shaders. Only a model on the GPU fetches it.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { main, root } from '../process.mjs';

/** @returns {Record<string, string>} the WGSL of each file, without comments and indentation */
function readShaders() {
  const folder = join(root, 'src', 'gpu', 'shaders');
  const code = (file) => readFileSync(join(folder, file), 'utf8').replace(/\/\/.*|^ +/gm, '');
  return Object.fromEntries(readdirSync(folder).map((file) => [basename(file, '.wgsl'), code(file)]));
}

export async function bundleGpuRuntime() {
  const { build } = await import('esbuild');
  await build({
    entryPoints: [join(root, 'web', 'gpu', 'runtime', 'index.ts')],
    outfile: join(root, 'dist', 'engine', 'gpu.js'),
    define: { SHADER_FILES: JSON.stringify(readShaders()) },
    bundle: true,
    format: 'esm',
    target: 'es2022',
    logLevel: 'error',
  });
  // Nothing imports what tsc made of it.
  rmSync(join(root, 'dist', 'gpu', 'runtime'), { recursive: true, force: true });
}

await main(import.meta.url, bundleGpuRuntime);
