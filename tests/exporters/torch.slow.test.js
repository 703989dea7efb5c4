import { EXPORTERS } from '../../scripts/setup/python.mjs';
import { expectSameAsFramework, exportModels } from './suite.js';

for (const exporter of ['torchscript', 'dynamo']) {
  const models = await exportModels(EXPORTERS, 'torch', exporter);
  test.each(models)(`%s from the ${exporter} exporter matches PyTorch`, (_, dir) => expectSameAsFramework(dir));
}
