#pragma once

#include <optional>

#include "graph/graph.h"
#include "kernels/elementwise/activation.h"

namespace weft {

// The node as a function of its input 0 alone, if a producer could apply it. The caller checks the dtype.
std::optional<kernels::Activation> as_activation(const Graph& graph, const Node& node);

}  // namespace weft
