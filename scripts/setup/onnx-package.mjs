// ONNX's own package, for its schema and its conformance cases.
import { join } from 'node:path';
import { ensurePrefix, findPythonPackage } from './conda.mjs';

/**
 * @returns {Promise<{ schema: string, data: string }>} onnx-ml.proto, and the folder that holds `node/<case>/`
 */
export async function ensureOnnxPackage() {
  const prefix = await ensurePrefix('onnx', "ONNX's schema and test cases", ['--no-deps', 'onnx=1.22.0']);
  const dir = findPythonPackage(prefix, 'onnx');
  return { schema: join(dir, 'onnx-ml.proto'), data: join(dir, 'backend', 'test', 'data') };
}
