// The fuzz target for .npy files.
import assert from 'node:assert/strict';
import { readNpy, writeNpy } from '../../dist/cli/npy.js';

const SIZES = ['0', '1', '2', '3', '4', '8', '65536', '4294967296', '9007199254740993', '9'.repeat(400)];
const WORDS = ['True', 'False', '<', '>', '|', 'U', 'S', 'b', 'f', 'i', 'u', ', ', '1, ', 'L', '"', ' '.repeat(2000)];

/** Returns the file with one change. After one to the header, its length is mended. */
export function mutateNpy(file, random) {
  const text = file.toString('latin1');
  const at = random.int(0, text.length);
  const splice = (count, insert) => text.slice(0, at) + insert + text.slice(at + count);
  const changed = random.pick([
    () => splice(1, String.fromCharCode(random.int(0, 255))),
    () => splice(random.int(0, 5), random.pick(WORDS)),
    () => splice(random.pick([1, 4, 16, Infinity]), ''),
    () => text.replace(/\d+/g, (size) => (random.int(0, 2) ? size : random.pick(SIZES))),
    () =>
      text.replace(/[<>|][a-zU]|True|False/g, (word) => (random.bool() ? word : random.pick(WORDS) + word.slice(1, 2))),
    () => text + text.slice(-random.pick([1, 2, 4, 8, 16])),
  ])();
  const result = Buffer.from(changed, 'latin1');
  const end = changed.indexOf('\n', 10) + 1;
  if (end > 0 && end < 1 << 16 && result[6] === 1 && random.int(0, 7) > 0) result.writeUInt16LE(end - 10, 8);
  return result;
}

/** Returns the tensor, unless the file is refused. Throws if the reader is at fault. */
export function checkNpy(file) {
  let tensor;
  try {
    tensor = readNpy(file);
  } catch (error) {
    if (error.name === 'WeftError') return undefined;
    throw error;
  }
  assert(tensor.shape.every(Number.isSafeInteger));
  assert.equal(
    tensor.data.length,
    tensor.shape.reduce((a, b) => a * b, 1),
  );
  const written = Buffer.concat(writeNpy(tensor));
  assert(written.equals(Buffer.concat(writeNpy(readNpy(written)))));
  return tensor;
}
