#pragma once

#include "graph/graph.h"

namespace weft {

// Whether the node, or one in its subgraphs, may give other results for the same inputs.
bool is_random(const Node& node);

// Throws kUnsupported with every operator of the graph and its subgraphs that the registry lacks.
void require_supported(const Graph& graph);

}  // namespace weft
