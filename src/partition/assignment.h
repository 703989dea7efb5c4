#pragma once

#include <vector>

#include "partition/workload.h"

namespace weft::partition {

// A stage's replicas run on consecutive workers.
struct Placement {
  uint32_t first_worker = 0;
  uint32_t replicas = 1;

  uint32_t end() const { return first_worker + replicas; }
};

// A way to run a workload: the stage of each node, and the workers of each stage.
struct Assignment {
  std::vector<uint32_t> stage_of;
  std::vector<Placement> placements;
};

struct StageCost {
  Placement placement;
  double forward_ms = 0;
  double backward_ms = 0;
  double parameter_bytes = 0;
  double activation_bytes = 0;
  double input_bytes = 0;
  double output_bytes = 0;
  double transfer_ms = 0;  // Of the cut after it.
  double sync_ms = 0;
  double ms = 0;
  uint32_t in_flight = 0;
  double memory_bytes = 0;
};

std::vector<StageCost> stage_costs(const Workload& work, const Assignment& assignment);

// The time of the slowest stage or cut.
double bottleneck_ms(const std::vector<StageCost>& stages);

// The cost of the nodes after the cut `from`, up to the cut `to`. Each is an antichain of the cost graph's nodes.
StageCost cost_between(const CostGraph& graph, const CostModel& model, const NodeList& from, const NodeList& to);

}  // namespace weft::partition
