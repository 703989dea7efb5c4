#pragma once

#include "graph/graph.h"

namespace weft {

// Moves the bias, residual and activation that follow a float32 MatMul, Gemm or convolution into it, and a Transpose of
// MatMul's right operand into its packing. Every such convolution becomes one of the `weft` domain, which
// choose_layouts must then see.
void fuse_epilogues(Graph& graph);

}  // namespace weft
