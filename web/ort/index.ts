// onnxruntime's JavaScript API, on the web.
import { load } from '../index.js';
import { setLoader } from './options.js';

setLoader(load);

export * from './api.js';
export { default } from './api.js';
