#pragma once

#include <memory>
#include <span>
#include <vector>

#include "exec/device.h"
#include "exec/plan.h"
#include "exec/weights.h"
#include "graph/graph.h"
#include "ops/op.h"

namespace weft {

// A graph made ready to run: its operators looked up, its weights packed, its plans cached. The graph must outlive
// it and stay as it is.
class Program {
 public:
  struct Operation {
    const OpDef* op = nullptr;
    PackedWeights weights;
    bool is_on_device = false;
    const char* cpu_reason = nullptr;  // Why not, if there is a device.
    std::vector<std::unique_ptr<Program>> subprograms;
  };

  // The device must outlive it too.
  explicit Program(const Graph& graph, Device* device = nullptr);

  Device* device() const { return device_; }
  const Graph& graph() const { return graph_; }
  const Operation& operation(NodeId id) const { return operations_[id]; }

  // The node's inputs that a run must wait for, while they come back from the device.
  std::vector<ValueId> awaited_inputs(NodeId id) const;

  // Recent plans are cached.
  std::shared_ptr<const Plan> plan(std::span<const ValueId> inputs, std::span<const ValueId> outputs);

  // Of a subgraph: from its inputs and then its captures, to its outputs.
  const Plan& whole_plan() const { return whole_plan_; }

 private:
  struct CachedPlan {
    std::vector<ValueId> inputs, outputs;
    std::shared_ptr<const Plan> plan;
  };

  Program(const Graph& graph, Device* device, WeightPacker& packer);
  void prepare(WeightPacker& packer);

  const Graph& graph_;
  Device* device_;
  std::vector<Operation> operations_;
  std::vector<CachedPlan> plans_;
  Plan whole_plan_;
};

}  // namespace weft
