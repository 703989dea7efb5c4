#include "train/backpropagate.h"

#include <algorithm>

#include "ops/expr/builder_scope.h"
#include "passes/rewrite/rewrite.h"
#include "train/activity.h"
#include "train/gradient_rule.h"

namespace weft::train {
namespace {

bool needs_expansion(Graph& graph, NodeId id) {
  const std::string& op = graph.node(id).op;
  if (require_op(op).expand == nullptr) return false;
  const GradientRule* rule = find_rule(op);
  return rule == nullptr || (rule->covers != nullptr && !rule->covers(NodeContext(graph, id)));
}

// Expands the active nodes from `first` on.
bool expand_active(Graph& graph, const Activity& activity, NodeId first) {
  bool changed = false;
  for (const NodeId id : activity.order()) {
    const Node& node = graph.node(id);
    if (id < first ||
        std::none_of(
            node.outputs.begin(), node.outputs.end(), [&](ValueId output) { return activity.is_active(output); })) {
      continue;
    }
    if (!needs_expansion(graph, id)) continue;
    on_behalf_of(id, node.block, [&] { expand_node(id); });
    changed = true;
  }
  return changed;
}

void refuse_operator(const Node& node) {
  const GradientRule* rule = find_rule(node.op);
  const bool has_reason = rule != nullptr && rule->refused != nullptr;
  fail(ErrorCode::kUnsupported, "there is no gradient for {}{}{}", node.op, has_reason ? ": " : "",
       has_reason ? rule->refused : "");
}

// The gradients found so far, by value.
class Sweep {
 public:
  Sweep(Graph& graph, const Activity& activity) : graph_(graph), activity_(activity), gradients_(graph.value_limit()) {}

  Var gradient(ValueId id) const { return activity_.is_active(id) ? gradients_[id] : Var(); }

  void accumulate(ValueId id, Var gradient) {
    if (!gradient || !activity_.varies(id)) return;
    gradients_[id] = gradients_[id] ? gradients_[id] + gradient : gradient;
  }

  void visit(NodeId id) {
    const Node& node = graph_.node(id);
    Vars arriving;
    for (const ValueId output : node.outputs) arriving.push_back(gradient(output));
    if (std::all_of(arriving.begin(), arriving.end(), [](Var each) { return !each; })) return;
    std::vector<uint8_t> needed;
    for (size_t i = 0; i < operand_count(node); ++i) {
      const NodeId encoder = activity_.encoder(node.use(i));
      if (encoder != kNoId) on_behalf_of(encoder, 0, [&] { refuse_operator(graph_.node(encoder)); });
      needed.push_back(activity_.varies(node.use(i)) ? 1 : 0);
    }
    if (std::find(needed.begin(), needed.end(), 1) == needed.end()) return;

    on_behalf_of(id, 0, [&] {
      const GradientRule* rule = find_rule(node.op);
      if (rule == nullptr || rule->vjp == nullptr) refuse_operator(node);
      // A loop's rule may give its node more inputs.
      const Node original = node;
      Backward backward(graph_, id, arriving, needed);
      rule->vjp(backward);
      for (size_t i = 0; i < needed.size(); ++i) accumulate(original.use(i), backward.result(i));
    });
  }

 private:
  Graph& graph_;
  const Activity& activity_;
  Vars gradients_;
};

}  // namespace

Vars backpropagate(std::span<const Var> sources, std::span<const Var> outputs, std::span<const Var> seeds) {
  BuilderScope& scope = BuilderScope::current();
  Graph& graph = scope.graph;
  std::vector<ValueId> from, to;
  for (const Var source : sources) from.push_back(scope.id(source));
  for (size_t i = 0; i < outputs.size(); ++i) to.push_back(seeds[i] ? scope.id(outputs[i]) : kNoId);

  for (NodeId first = 0;;) {
    const Activity activity(graph, from, to);
    if (expand_active(graph, activity, std::exchange(first, graph.node_limit()))) continue;
    Sweep sweep(graph, activity);
    for (size_t i = 0; i < to.size(); ++i) sweep.accumulate(to[i], seeds[i]);
    for (size_t i = activity.order().size(); i-- > 0;) sweep.visit(activity.order()[i]);
    Vars gradients;
    for (const ValueId id : from) gradients.push_back(sweep.gradient(id));
    return gradients;
  }
}

}  // namespace weft::train
