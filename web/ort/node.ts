// onnxruntime's JavaScript API, in Node.
import { load } from '../node.js';
import { setLoader } from './options.js';

setLoader(load);

export * from './api.js';
export { default } from './api.js';
