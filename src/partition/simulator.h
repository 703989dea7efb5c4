#pragma once

#include <vector>

#include "partition/assignment.h"

namespace weft::partition {

enum class TaskKind : uint8_t { kForward, kBackward, kSend, kSendBack, kSync };

struct Task {
  TaskKind kind;
  uint32_t stage;  // A send in either direction crosses the cut after it.
  uint32_t replica;
  uint32_t batch;
  double start_ms;
  double end_ms;
};

struct Simulation {
  std::vector<Task> tasks;  // Without the transfers that take no time.
  double total_ms = 0;
  double steady_ms = 0;             // What each further batch would add.
  std::vector<uint32_t> in_flight;  // For each stage, the most batches that a replica held.
};

// Plays `model.batches` batches through the stages, by `model.schedule`. Replicas take batches in turn. A cut carries
// one transfer at a time, and transfers overlap with computing.
Simulation simulate(const std::vector<StageCost>& stages, const CostModel& model);

}  // namespace weft::partition
