#pragma once

#include "graph/graph.h"

namespace weft {

// Turns Reshape(Gemm(Reshape(x))), a linear layer on many axes that is written for Gemm, into a MatMul. That can absorb
// what follows, and needs no shapes computed.
void fuse_linear_layers(Graph& graph);

}  // namespace weft
