import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Tokenizer } from '@huggingface/tokenizers';

/**
 * @param {string} dir holds tokenizer.json and tokenizer_config.json
 * @returns {Tokenizer}
 */
export function readTokenizer(dir) {
  const readJson = (file) => JSON.parse(readFileSync(join(dir, file), 'utf8'));
  return new Tokenizer(readJson('tokenizer.json'), readJson('tokenizer_config.json'));
}
