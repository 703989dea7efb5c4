import { EXPORTERS } from '../../scripts/setup/python.mjs';
import { expectSameAsFramework, exportModels } from './suite.js';

const models = await exportModels(EXPORTERS, 'sklearn');

test.each(models)('%s from skl2onnx matches scikit-learn', (_, dir) => expectSameAsFramework(dir));
