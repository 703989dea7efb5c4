#pragma once

#include "graph/graph.h"

namespace weft {

// What backward graphs spell out in several slow operators: the gradients of Relu, MaxPool and depthwise filters.
void fuse_gradients(Graph& graph);

}  // namespace weft
