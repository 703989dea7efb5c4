#include "train/activity.h"

#include "graph/algorithms.h"
#include "passes/rewrite/rewrite.h"
#include "train/gradient_rule.h"

namespace weft::train {

bool is_differentiable(const ValueType& type) {
  return is_in(type.dtype, kFloatTypes | kTinyFloatTypes | types(DType::kUnknown));
}

Activity::State Activity::state(ValueId id) const {
  return static_cast<size_t>(id) < states_.size() ? states_[id] : State();
}

Activity::Activity(const Graph& graph, std::span<const ValueId> sources, std::span<const ValueId> sinks)
    : order_(topological_order(graph)), states_(graph.value_limit()) {
  for (const ValueId id : sources) {
    if (id != kNoId) states_[id].varies = true;
  }
  for (const NodeId id : order_) {
    const Node& node = graph.node(id);
    bool reached = false;
    NodeId encoded_by = kNoId;
    for (size_t i = 0; i < operand_count(node); ++i) {
      if (encoded_by == kNoId) encoded_by = encoder(node.use(i));
      reached |= varies(node.use(i)) || encoded_by != kNoId;
    }
    if (!reached || has_trait(node, kReadsOnlyShape)) continue;
    const GradientRule* rule = find_rule(node.op);
    if (rule != nullptr && rule->zero != nullptr) continue;
    if (rule != nullptr && rule->refused != nullptr && encoded_by == kNoId) encoded_by = id;
    for (const ValueId output : node.outputs) {
      if (output == kNoId) continue;
      states_[output].varies = is_differentiable(type_of(graph, output));
      if (!states_[output].varies) states_[output].encoder = encoded_by;
    }
  }

  const auto activate = [&](ValueId id) {
    if (varies(id) || encoder(id) != kNoId) states_[id].active = true;
  };
  for (const ValueId id : sinks) activate(id);
  for (size_t position = order_.size(); position-- > 0;) {
    const Node& node = graph.node(order_[position]);
    bool active = false;
    for (const ValueId output : node.outputs) active |= is_active(output);
    for (size_t i = 0; active && i < operand_count(node); ++i) activate(node.use(i));
  }
}

}  // namespace weft::train
