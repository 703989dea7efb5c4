#include "ops/traits.h"

#include <unordered_map>

#include "core/error.h"
#include "graph/algorithms.h"
#include "ops/op.h"

namespace weft {
namespace {

void for_each_node(const Graph& graph, FunctionRef<void(const Graph&, const Node&)> visit) {
  for_each_graph(graph, [&](const Graph& current) {
    for (const NodeId id : current.node_ids()) visit(current, current.node(id));
  });
}

bool has_random_op(const Node& node) { return has_trait(require_op(node.op), kRandom); }

}  // namespace

bool is_random(const Node& node) {
  bool random = has_random_op(node);
  for (const Attribute& attribute : node.attributes) {
    if (attribute.kind() != AttributeKind::kGraph) continue;
    for_each_node(attribute.as_graph(), [&](const Graph&, const Node& inner) { random |= has_random_op(inner); });
  }
  return random;
}

void require_supported(const Graph& graph) {
  std::unordered_map<std::string, int32_t> seen;
  std::string list;
  std::string first_node;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    // The engine's own operators trust the passes that make them, so a model may not name one.
    if (find_op(node.op) != nullptr && !node.op.starts_with("weft.")) return;
    if (!seen.try_emplace(node.op).second) return;
    if (list.empty()) first_node = node_label(owner, node);
    list += format("{}{} (node \"{}\")", list.empty() ? "" : ", ", node.op, node_label(owner, node));
  });
  if (seen.empty()) return;
  Error error(ErrorCode::kUnsupported, format("the model needs {} that weftnn does not have: {}",
                                              seen.size() == 1 ? "an operator" : "operators", list));
  error.node = std::move(first_node);
  throw std::move(error);
}

}  // namespace weft
