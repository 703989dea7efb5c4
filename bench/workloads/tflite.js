// Converts a row's model for LiteRT.js, which reads only .tflite.
import { copyFileSync, mkdirSync, renameSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { say } from '../../scripts/process.mjs';
import { cached } from '../../scripts/setup/cache.mjs';
import { LITERT_CONVERTER, runPython } from '../../scripts/setup/python.mjs';

/** Converted models take images channels last. The feed is rearranged once, outside LiteRT's time. */
function channelsLast(tensor) {
  if (tensor.shape.length !== 4) return tensor;
  const [, channels, height, width] = tensor.shape;
  const data = tensor.data.map((_, i) => tensor.data[(i % channels) * height * width + Math.floor(i / channels)]);
  return { ...tensor, shape: [1, height, width, channels], data };
}

/** The same work, of one input and one output, as a .tflite file with its feed. */
export async function asTflite({ path, feeds, expected }) {
  const [[input, tensor]] = Object.entries(feeds);
  const name = `${basename(dirname(path))}-tflite`;
  const dir = await cached(join('models', name), String(statSync(path).mtimeMs), async (target) => {
    say(`converting ${path} for LiteRT.js (once)`);
    mkdirSync(target, { recursive: true });
    // The converter rewrites its input.
    copyFileSync(path, join(target, 'model.onnx'));
    await runPython(
      LITERT_CONVERTER,
      ['-m', 'onnx2tf', '-i', 'model.onnx', '-o', '.', '-ois', `${input}:${tensor.shape}`],
      target,
    );
    renameSync(join(target, 'model_float32.tflite'), join(target, 'model.tflite'));
  });
  return {
    path: join(dir, 'model.tflite'),
    feeds: { [input]: channelsLast(tensor) },
    outputName: Object.keys(expected)[0],
  };
}
