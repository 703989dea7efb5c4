import { wrapError } from '../../base/error.js';
import { asUtf8, decodeText, encodingOf } from '../../base/text.js';
import { fileOfChunks, firstBytes, type ModelFile } from './file.js';

// It opens with an object, a list or a comment. Binary formats that open with a size have a zero character after that.
const JSON_START = /^\s*[{[/][^\0]*$/;

/** The file as the engine can read it: a JSON model in UTF-16 becomes UTF-8, and any other file is returned as it is. */
export function withUtf8Json(file: ModelFile): ModelFile {
  try {
    const head = firstBytes(file, 512);
    if (encodingOf(head) === 'utf-8' || !JSON_START.test(decodeText(head))) return file;
    return { ...fileOfChunks([asUtf8(firstBytes(file, file.size), 'invalid-model')]), siblings: file.siblings };
  } catch (error) {
    throw wrapError('io', 'cannot read the model', error);
  }
}
