#include "passes/simplify/empty_loops.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "ops/control/subgraphs.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

void settle_rows(Graph& body) {
  std::vector<Port> outputs = body.outputs();
  // The body takes an iteration number, a condition and the states. It gives a condition, the states and the rows.
  for (size_t i = std::max<size_t>(body.inputs().size(), 2) - 1; i < outputs.size(); ++i) {
    ValueType row = absent_row_type(body, i);
    // With no dtype, or no room for one more axis, a Loop of no steps fails.
    if (row.dtype == DType::kUnknown || row.shape.rank() == kMaxRank) continue;
    row.shape.insert(0, 0);
    outputs[i].fallback = std::make_shared<Constant>(Tensor::placeholder(row.dtype, row.shape));
  }
  body.set_outputs(std::move(outputs));
}

}  // namespace

void settle_empty_loops(Graph& graph) {
  edit_each_graph(graph, [](Graph& each) {
    for (const NodeId id : each.node_ids()) {
      if (each.node(id).op == "Loop") edit_subgraphs(each, id, &settle_rows);
    }
  });
}

}  // namespace weft
