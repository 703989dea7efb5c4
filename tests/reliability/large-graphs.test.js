// That they take linear time is for the benchmark to show.
import { withModel } from '../api/support.js';
import { checkModel } from '../support/oracle.js';
import { largeGraph, SHAPE_NAMES } from './large-graphs.js';

test.each(SHAPE_NAMES)('%s, of 500 nodes, matches onnxruntime', async (name) => {
  const { bytes, feeds } = largeGraph(name, 500);
  const onnx = await withModel(bytes, { optimize: false }, (loaded) => loaded.save({ format: 'onnx' }));
  await checkModel(onnx, feeds, { scale: 1e-4 });
});
