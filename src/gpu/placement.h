#pragma once

#include <vector>

#include "graph/graph.h"
#include "ops/op.h"

namespace weft::gpu {

// As Device::place. No buffer can hold more than `most_bytes`.
std::vector<const char*> place_nodes(const Graph& graph, size_t most_bytes);

// Why the GPU has no way to compute the node, whatever its inputs hold, or null.
const char* why_not_on_gpu(const Graph& graph, const Node& node);

// The operator asks only for the type and the shape of its inputs, so it needs nothing back from the device.
bool reads_no_elements(const OpDef& op);

}  // namespace weft::gpu
