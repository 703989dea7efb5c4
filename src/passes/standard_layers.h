#pragma once

#include "graph/graph.h"

namespace weft {

// Spells weftnn.Linear and weftnn.Embedding in ONNX's own operators, for a file that other runtimes can read. Quantised
// weights keep their values, as int4 or int8 behind a DequantizeLinear. Covers subgraphs. Returns whether it found any;
// the types of new values are left to be inferred.
bool standardize_layers(Graph& graph);

}  // namespace weft
