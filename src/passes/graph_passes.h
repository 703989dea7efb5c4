#pragma once

#include "graph/graph.h"

// The passes that pipeline.cpp lists. Each works on one graph, without entering its subgraphs. It finds the types of
// values inferred, and leaves them valid.
namespace weft {

// Portable.
void remove_dead_code(Graph& graph);

// For this engine only.

}  // namespace weft
