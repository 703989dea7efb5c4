#pragma once

#include <memory>
#include <span>
#include <vector>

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
    std::vector<std::unique_ptr<Program>> subprograms;
  };

  explicit Program(const Graph& graph);

  const Graph& graph() const { return graph_; }
  const Operation& operation(NodeId id) const { return operations_[id]; }

  // Recent plans are cached.
  std::shared_ptr<const Plan> plan(std::span<const ValueId> inputs, std::span<const ValueId> outputs);

  // Of a subgraph: from its inputs and then its captures, to its outputs.
  const Plan& whole_plan() const { return whole_plan_; }

 private:
  struct CachedPlan {
    std::vector<ValueId> inputs, outputs;
    std::shared_ptr<const Plan> plan;
  };

  Program(const Graph& graph, WeightPacker& packer);
  void prepare(WeightPacker& packer);

  const Graph& graph_;
  std::vector<Operation> operations_;
  std::vector<CachedPlan> plans_;
  Plan whole_plan_;
};

}  // namespace weft
