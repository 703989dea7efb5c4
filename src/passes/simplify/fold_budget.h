#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace weft {

// What folding may spend on one model, in memory and in work. A load cannot be interrupted, so whatever costs more is
// left for the run, which can. Both are counted rather than timed, so that a model always folds to the same graph.
class FoldBudget {
 public:
  enum class Growth : uint8_t { kBounded, kAny };

  explicit FoldBudget(const Graph& graph);

  // The results of a node whose inputs are constant and whose outputs have their types. None if it fails, costs too
  // much or leaves float16's range.
  std::vector<Value> evaluate(const Graph& graph, NodeId id, Growth growth);

 private:
  double bytes_;
  double work_;
};

}  // namespace weft
