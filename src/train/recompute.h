#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace weft::train {

// Renumbers the nodes so that the forward pass, which computes `results`, comes first, and returns the id at which the
// backward pass starts. A shape is read as soon as its tensor exists, so that no tensor is kept only for that.
NodeId separate_passes(Graph& graph, std::span<const ValueId> results);

// Each node's recompute mark, by id. Draws cannot be repeated, and shapes are not worth it.
std::vector<int32_t> marks_of(const Graph& graph);

// Makes the backward pass read copies of the values inside marked blocks. Each copy is computed just before it is first
// read, behind a barrier that waits for the gradient that it is needed for. That gradient comes earlier in the order,
// so there is no cycle. `seeds` are the gradients of the results. Renumbers the nodes, clears their marks, and returns
// the new start of the backward pass.
NodeId recompute(Graph& graph, NodeId first_backward, std::span<const int32_t> marks, std::span<const ValueId> seeds);

}  // namespace weft::train
