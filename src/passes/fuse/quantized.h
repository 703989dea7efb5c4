#pragma once

#include "graph/graph.h"

namespace weft {

// Moves products of dequantised values onto the integer kernels, with their scales, bias, residual, activation and
// requantisation in the epilogue. Quantised weights that only a MatMul or a Gather reads are never expanded.
void fuse_quantized(Graph& graph);

// The products of float16 by quantised weights, which must be found before widening puts a Cast between the two.
void fuse_quantized_half_weights(Graph& graph);

}  // namespace weft
