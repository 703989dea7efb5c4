#pragma once

#include "graph/graph.h"

namespace weft::gpu {

// As weft::specialize, for a graph that is to run on the GPU.
void specialize(Graph& graph);

}  // namespace weft::gpu
