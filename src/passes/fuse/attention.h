#pragma once

#include "graph/graph.h"

namespace weft {

// Replaces MatMul, scaling and masks, Softmax and MatMul by weft.Attention, and turns the Transposes around them into
// its strides.
void fuse_attention(Graph& graph);

}  // namespace weft
