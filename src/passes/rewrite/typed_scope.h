#pragma once

#include "ops/expr/builder_scope.h"
#include "passes/analysis/contents.h"

namespace weft {

// The scope for a whole graph. It infers each new node, and turns small results that it can work out into constants.
class TypedScope final : public expr::BuilderScope {
 public:
  // Infers the graph's nodes from the types of its inputs.
  explicit TypedScope(Graph& graph);

  void infer(NodeId id) override;
  bool knows_types() const override { return true; }
  bool is_wanted(ValueId id) const override;

 private:
  Tensor known_output(const Node& node) const override;
  std::unique_ptr<BuilderScope> open(Graph& subgraph) const override;

  Contents contents_;
};

}  // namespace weft
