#include "gpu/specialize.h"

#include <algorithm>

#include "gpu/fusions.h"
#include "gpu/rule.h"
#include "graph/algorithms.h"
#include "ops/expr/builder_scope.h"
#include "ops/expr/expansion.h"
#include "ops/nodes.h"
#include "passes/passes.h"

namespace weft::gpu {
namespace {

bool is_worth_expanding(const Graph& graph, const Node& node) {
  if (require_op(node.op).expand == nullptr || find_rule(node.op) != nullptr) return false;
  return is_in(type_of(graph, node.output()).dtype, kExactTypes);
}

// Each node that is there now, and those that their expansions bring. Returns whether there was any.
bool expand_lacking(Graph& graph) {
  const std::vector<NodeId> ids = graph.node_ids();
  if (std::ranges::none_of(ids, [&](NodeId id) { return is_worth_expanding(graph, graph.node(id)); })) return false;
  const expr::InferringScope scope(graph);
  for (NodeId id = 0; id < graph.node_limit(); ++id) {
    if (!graph.has_node(id) || !is_worth_expanding(graph, graph.node(id))) continue;
    try {
      expr::on_behalf_of(id, 0, [&] { expr::expand_node(id); });
    } catch (const Error& error) {
      // The node stays, and runs on the CPU. If it is at fault, it fails there.
      if (error.code == ErrorCode::kOutOfMemory || error.code == ErrorCode::kAborted) throw;
    }
  }
  return true;
}

void expand_all(Graph& graph) {
  bool is_changed = false;
  edit_each_graph(graph, [&](Graph& current) { is_changed |= expand_lacking(current); });
  if (is_changed) simplify(graph);
}

// An expansion as a loop would go back to the engine at every step.
constexpr Rule kRules[] = {{.op = "RNN"}, {.op = "LinearAttention"}, {.op = "com.microsoft.LinearAttention"}};
const RuleRegistration kRegistered(kRules);

}  // namespace

void specialize(Graph& graph) {
  specialize_for_device(graph, expand_all);
  edit_each_graph(graph, [](Graph& current) { fuse_decoder_steps(current); });
  join_sibling_products(graph);
}

}  // namespace weft::gpu
