#include <numeric>

#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace weft {

void remove_dead_code(Graph& graph) {
  std::vector<ValueId> values(graph.value_limit());
  std::iota(values.begin(), values.end(), 0);
  remove_unused(graph, std::move(values));
}

}  // namespace weft
