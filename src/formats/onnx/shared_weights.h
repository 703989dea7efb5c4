#pragma once

#include "formats/spec.h"

namespace weft::onnx {

// A weight that subgraphs share is stored in the main graph. onnxruntime's optimiser looks for the weight of a
// DequantizeLinear only in that node's own graph, and refuses the model if it is not there. So this moves those nodes
// to the main graph too, one for each weight. `graph` is as describe_model gives it.
void hoist_shared_dequantization(GraphSpec& graph);

}  // namespace weft::onnx
