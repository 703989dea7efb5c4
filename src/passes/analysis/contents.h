#pragma once

#include <memory>
#include <vector>

#include "graph/graph.h"

namespace weft {

struct OpDef;

// What is known of the elements of a graph's short integer and bool tensors, from which models compute shapes. An
// element is a Dim. A symbol stands for a size, so it is never negative.
class Contents {
 public:
  explicit Contents(const Graph& graph) : graph_(graph) {}

  // Works out the node's output 0. Nodes come in topological order, each after its types are inferred.
  void visit(const Node& node);

  // An int64 tensor of the value's shape, or null if the value is a constant or nothing is known. Accepts kNoId.
  const Tensor* find(ValueId id) const;
  // The value itself, if all of it is known.
  Tensor exact(ValueId id) const;

 private:
  Tensor elements(ValueId id) const;
  Tensor compute(const Node& node) const;
  Tensor rearrange(const Node& node, const OpDef& op) const;
  Tensor combine(const Node& node) const;

  const Graph& graph_;
  std::vector<std::unique_ptr<Tensor>> known_;
};

}  // namespace weft
