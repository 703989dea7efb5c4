// ONNX's own package, for its schema and its conformance cases.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ensurePrefix } from './conda.mjs';

/**
 * @returns {Promise<{ schema: string, data: string }>} onnx-ml.proto, and the folder that holds `node/<case>/`
 */
export async function ensureOnnxPackage() {
  const prefix = await ensurePrefix('onnx', "ONNX's schema and test cases", ['--no-deps', 'onnx=1.22.0']);
  const dir = readdirSync(join(prefix, 'lib'))
    .map((python) => join(prefix, 'lib', python, 'site-packages', 'onnx'))
    .find((candidate) => existsSync(candidate));
  if (!dir) throw new Error(`${prefix} does not hold the onnx package: delete it and try again`);
  return { schema: join(dir, 'onnx-ml.proto'), data: join(dir, 'backend', 'test', 'data') };
}
