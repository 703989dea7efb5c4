#include "graph/provisional.h"

#include "graph/algorithms.h"

namespace weft {

void settle_constants(const Graph& graph) {
  for_each_graph(graph, [](const Graph& current) {
    for (ValueId id = 0; id < current.value_limit(); ++id) {
      Constant* constant = current.has_value(id) ? current.value(id).constant.get() : nullptr;
      if (constant == nullptr || dynamic_cast<const ProvisionalSource*>(constant->source()) == nullptr) continue;
      *constant = Constant(constant->tensor());
    }
  });
}

}  // namespace weft
