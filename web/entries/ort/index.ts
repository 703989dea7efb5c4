// onnxruntime's JavaScript API, on the web.

import { setLoader } from '../../ort/options.js';
import { load } from '../index.js';

setLoader(load);

export * from '../../ort/api.js';
export { default } from '../../ort/api.js';
