import { loadWeft } from '../support/weft.js';

export const FORMATS = ['weft', 'json', 'onnx'];

export const utf8 = (text) => new Uint8Array(Buffer.from(text));
export const jsonBytes = (graph) => utf8(JSON.stringify(graph, null, 2));

/** Loads a model, passes it to `body`, and disposes of it. */
export async function withModel(source, options, body) {
  const model = await loadWeft(source, options);
  try {
    return await body(model);
  } finally {
    await model.dispose();
  }
}

export const convert = (source, format, options) => withModel(source, options, (model) => model.save({ format }));

/** The error that loading gives, or undefined. */
export const loadError = (source, options) => withModel(source, options, () => undefined).catch((error) => error);

export async function expectRefusal(source, code, message, options) {
  const error = await loadError(source, options);
  expect({ code: error?.code, message: error?.message }).toEqual({ code, message: expect.stringMatching(message) });
}
