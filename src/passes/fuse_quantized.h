#pragma once

#include "graph/graph.h"

namespace weft {

// Moves products of dequantised values onto the integer kernels, with their scales, bias, activation and requantisation
// in the epilogue. Quantised weights that only a MatMul or a Gather reads are never expanded.
void fuse_quantized(Graph& graph);

}  // namespace weft
