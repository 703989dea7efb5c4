#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace weft {

// A node of a model's cost graph: an input, or nodes of the portable graph that no cut should part.
struct CostUnit {
  // The label of its last node's first output, by which cut_stage finds that node and so the others.
  std::string id;
  // "Input", or its operators.
  std::string description;
  // Earlier units whose results it reads.
  std::vector<int32_t> inputs;
  // The nodes of the fused graph that do its work.
  std::vector<NodeId> fused_nodes;
  // A weight counts for each unit that reads it, as each of their stages needs a copy.
  double parameter_bytes = 0;
  // Estimates from the inferred shapes, in which a size that is not known counts as 1.
  double activation_bytes = 0;
  double milliseconds = 0;
};

// The units, producers first. With `fused`, which `specialize` made from the graph, there is one for each fusion.
// Without, a unit runs from a product with weights up to the next, which no fusion crosses.
std::vector<CostUnit> find_cost_units(const Graph& graph, const Graph* fused);

}  // namespace weft
