#include "train/replay.h"

#include "graph/algorithms.h"
#include "ops/expr/builder_scope.h"
#include "ops/traits.h"
#include "passes/rewrite/rewrite.h"
#include "train/activity.h"
#include "train/backpropagate.h"
#include "train/gradient_rule.h"

namespace weft::train {
namespace {

// Marks `values` and all that they are computed from, but does not look behind one for which `stop` holds.
std::vector<uint8_t> ancestors(const Graph& graph, std::span<const ValueId> values, FunctionRef<bool(ValueId)> stop) {
  std::vector<uint8_t> marked(graph.value_limit());
  std::vector<ValueId> pending(values.begin(), values.end());
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (id == kNoId || std::exchange(marked[id], 1) != 0 || graph.producer(id) == nullptr || stop(id)) continue;
    const Node& node = *graph.producer(id);
    for (size_t slot = 0; slot < node.use_count(); ++slot) pending.push_back(node.use(slot));
  }
  return marked;
}

bool is_draw(const Graph& graph, ValueId id) { return graph.producer(id) != nullptr && is_random(*graph.producer(id)); }

}  // namespace

void Replay::bind(ValueId id, Var var) {
  if (id != kNoId) vars_[id] = var;
}

Vars Replay::compute(std::span<const ValueId> values) {
  BuilderScope& scope = BuilderScope::current();
  const auto is_bound = [&](ValueId id) { return static_cast<bool>(vars_[id]); };
  const auto find = [&](ValueId id) {
    if (id == kNoId) return Var();
    if (body_.value(id).constant && !is_bound(id))
      bind(id, scope.var(scope.graph.add_constant(body_.value(id).constant)));
    return vars_[id];
  };
  const std::vector<uint8_t> needed = ancestors(body_, values, is_bound);
  for (const NodeId id : topological_order(body_)) {
    const std::vector<ValueId>& outputs = body_.node(id).outputs;
    bool runs = false;
    for (const ValueId output : outputs) runs |= output != kNoId && needed[output] != 0 && !is_bound(output);
    if (!runs) continue;
    Node node = body_.node(id);
    for (size_t slot = 0; slot < node.use_count(); ++slot) node.use(slot) = scope.id(find(node.use(slot)));
    const Vars results = scope.add(std::move(node), outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) bind(outputs[i], results[i]);
  }
  Vars results;
  for (const ValueId id : values) results.push_back(find(id));
  return results;
}

Vars Replay::gradients(std::span<const ValueId> sources, std::span<const ValueId> outputs, std::span<const Var> seeds) {
  const Activity activity(body_, sources, outputs);
  for (const ValueId id : replay_needs(body_, outputs)) {
    if (is_draw(body_, id) && activity.is_active(id)) {
      fail(ErrorCode::kUnsupported, "there is no gradient for {}, which draws random numbers in a nested subgraph",
           describe_node(body_, *body_.producer(id)));
    }
  }
  // Two sources may stand for one outer value, and each must get only its own share.
  for (const ValueId id : sources) {
    if (id != kNoId) bind(id, op("Identity", vars_[id]));
  }
  return backpropagate(compute(sources), compute(outputs), seeds);
}

std::vector<ValueId> replay_needs(const Graph& body, std::span<const ValueId> outputs) {
  const std::vector<uint8_t> read = ancestors(body, outputs, [&](ValueId id) { return is_draw(body, id); });
  std::vector<ValueId> needs;
  for (const Port& port : body.inputs()) {
    if (read[port.value] != 0) needs.push_back(port.value);
  }
  for (ValueId id = 0; id < body.value_limit(); ++id) {
    if (read[id] != 0 && is_draw(body, id)) needs.push_back(id);
  }
  return needs;
}

void separate_dropout(NodeId id) {
  BuilderScope& scope = BuilderScope::current();
  Node node = scope.graph.node(id);
  if (node.output() == kNoId) return;
  scope.name = node.name;
  scope.block = node.block;
  const Var x = scope.var(node.input(0));
  const ValueId y = std::exchange(node.outputs[0], scope.graph.add_value({}, x.type()));
  scope.graph.replace_node(id, std::move(node));
  // For a given mask Dropout is linear and symmetric, so its gradient rule is the operator itself.
  Backward apply(scope.graph, id, {x}, {1});
  find_rule("Dropout")->vjp(apply);
  redefine(y, apply.result(0));
}

}  // namespace weft::train
