#pragma once

#include <vector>

#include "partition/search.h"

namespace weft::partition {

struct PartitionOptions {
  CostModel model;
  Resources resources;
  size_t max_cuts = kDefaultMaxCuts;
  double max_steps = 800e6;
};

struct Prediction {
  uint32_t workers = 0;
  double bottleneck_ms = 0;
  double latency_ms = 0;
  double memory_bytes = 0;
};

struct Plan {
  std::vector<NodeList> nodes;  // Of each stage: all the cost graph's, in topological order.
  std::vector<StageCost> stages;
  bool exact = false;
  double lower_bound_ms = 0;
  Prediction pipeline;
  Prediction single_worker;
  Prediction data_parallel;
};

// Minimises the time of the slowest stage or cut, and among equals the most bytes that cross a cut.
Plan plan_stages(const CostGraph& graph, const PartitionOptions& options);

}  // namespace weft::partition
