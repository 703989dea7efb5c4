// Both ends of a call from the benchmark to a contestant. This file runs in every host.
import { pack, unpack } from '../../tests/hosts/wire.js';

/**
 * @param {Record<string, Function>} functions
 * @param {string} request a packed `{ name, argument }`
 * @returns {Promise<string>} a packed `{ value }` or `{ error }`
 */
export async function answer(functions, request) {
  const { name, argument } = unpack(request);
  try {
    return pack({ value: await functions[name](argument) });
  } catch (error) {
    return pack({ error: String(error?.message ?? error) });
  }
}

/**
 * Calls a function at the other end of `send`, which returns what `answer` gave there.
 * @param {(request: string) => Promise<string>} send
 * @param {string} name
 * @param {unknown} [argument]
 */
export async function ask(send, name, argument) {
  const { value, error } = unpack(await send(pack({ name, argument })));
  if (error !== undefined) throw new Error(error);
  return value;
}
