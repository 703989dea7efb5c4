#pragma once

#include "graph/graph.h"

namespace weft {

// Joins float32 elementwise operators into weft.Elementwise nodes, where only the last result is needed. It hides
// their patterns, so it runs after every other fusion.
void fuse_elementwise(Graph& graph);

}  // namespace weft
