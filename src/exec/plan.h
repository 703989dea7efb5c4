#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace weft {

// The order of operators, and the last use of each value, for one set of inputs and outputs. Shapes play no part.
struct Plan {
  // Where a step finds a value.
  struct Use {
    int32_t slot = kNoId;                // In the frame. With no constant either, the input is omitted.
    bool last = false;                   // The step takes the value out of its slot.
    const Constant* constant = nullptr;  // Instead of a slot.
  };

  struct Step {
    NodeId node;
    uint32_t first_use;     // Its inputs, then its captures, in `uses`.
    uint32_t first_result;  // Its outputs, in `results`.
  };

  // Whether anything reads one of the step's `count` results. If not, it is there because another node waits for it.
  bool computes(const Step& step, size_t count) const;

  std::vector<Step> steps;
  std::vector<Use> uses;
  std::vector<int32_t> results;      // A slot, or kNoId for an output that nothing reads.
  std::vector<int32_t> input_slots;  // The same for each of the inputs.
  std::vector<Use> outputs;
  size_t slot_count = 0;
  // Values that the outputs need, but that are neither given nor computed. A plan with any cannot run.
  std::vector<ValueId> missing;
};

// `inputs` may hold inner values and kept constants, and kNoId for one to ignore.
Plan make_plan(const Graph& graph, std::span<const ValueId> inputs, std::span<const ValueId> outputs);

// Where a run for `outputs` has to stop when it has only `inputs` and skips random operators: the values that it can
// reach and that the rest reads, or that are among `outputs`.
std::vector<ValueId> reachable_frontier(const Graph& graph, std::span<const ValueId> inputs,
                                        std::span<const ValueId> outputs);

}  // namespace weft
