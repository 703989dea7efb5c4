#pragma once

#include <vector>

#include "partition/cost_graph.h"
#include "partition/cost_model.h"

namespace weft::partition {

// The nodes that a plan has to place: all but data inputs and unused items. They are numbered in topological order.
struct Workload {
  struct Node {
    uint32_t original;  // Its index in the cost graph.
    double forward_ms;
    double backward_ms;  // As the model has it run.
    double activation_bytes;
    Load load;
  };

  Workload(const CostGraph& graph, const CostModel& model);

  uint32_t size() const { return links.size(); }

  CostModel model;
  std::vector<Node> nodes;
  Adjacency links;
  double total_ms = 0;
};

}  // namespace weft::partition
