// A resolve hook for Node that leads onnxruntime's packages to weftnn/ort.

export const SPECIFIERS = [
  'onnxruntime-node',
  'onnxruntime-common',
  'onnxruntime-web',
  ...['wasm', 'webgpu', 'webgl', 'jspi', 'all'].map((subpath) => `onnxruntime-web/${subpath}`),
];

const TARGET = new URL('./node.js', import.meta.url).href;

export const isOnnxRuntime = (specifier: string): boolean => SPECIFIERS.includes(specifier);

export function resolve<Context, Result>(
  specifier: string,
  context: Context,
  next: (specifier: string, context: Context) => Result,
): Result | { url: string; shortCircuit: true } {
  return isOnnxRuntime(specifier) ? { url: TARGET, shortCircuit: true } : next(specifier, context);
}
