#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace weft {

// Adds nodes of the newest opset that compute what `node` does in version `opset` of its domain.
void add_upgraded(Graph& graph, Node node, int64_t opset);

}  // namespace weft
