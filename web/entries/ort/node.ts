// onnxruntime's JavaScript API, in Node.

import { setLoader } from '../../ort/options.js';
import { load } from '../node.js';

setLoader(load);

export * from '../../ort/api.js';
export { default } from '../../ort/api.js';
