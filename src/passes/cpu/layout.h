#pragma once

#include "graph/graph.h"

namespace weft {

// Runs the convolutions of the `weft` domain channels-last, and with them whatever follows that can work in either
// layout, so that a CNN is transposed once at each end. A value that has a name keeps ONNX's layout.
void choose_layouts(Graph& graph);

}  // namespace weft
