import { TENSORFLOW } from '../../scripts/setup/python.mjs';
import { expectSameAsFramework, exportModels } from './suite.js';

const models = await exportModels(TENSORFLOW, 'tensorflow');

test.each(models)('%s from tf2onnx matches TensorFlow', (_, dir) => expectSameAsFramework(dir));
