// What the examples for Node share as programs.
import { realpathSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/**
 * Runs `body` if its module is the program, not if it was imported, and prints a failure without its stack.
 * @param {string} moduleUrl
 * @param {(args: string[]) => Promise<void>} body
 */
export async function main(moduleUrl, body) {
  if (!process.argv[1] || realpathSync(process.argv[1]) !== fileURLToPath(moduleUrl)) return;
  try {
    await body(process.argv.slice(2));
  } catch (error) {
    console.error(error.message);
    process.exitCode = 1;
  }
}

/**
 * The value of `--model`. In the checkout, scripts/example.mjs downloads a model and gives its folder.
 * @param {{ model?: string }} options
 * @returns {string}
 */
export function modelFolder({ model }) {
  if (model) return model;
  throw new Error('give --model DIR, a folder with model.onnx, tokenizer.json and tokenizer_config.json');
}
