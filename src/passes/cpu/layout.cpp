#include "passes/cpu/layout.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "passes/cpu/layout_move.h"
#include "passes/graph_passes.h"
#include "passes/rewrite/rewrite.h"

// Each node that moves gets channels-last twins of its inputs, and a Transpose back makes its old outputs. Those that
// nothing reads any more then die, and so do pairs that cancel.
namespace weft {
namespace {

using enum LayoutRule::Follows;

void commit(Move& m, NodeId id, std::vector<ValueId>& twins) {
  Graph& graph = m.graph;
  const std::vector<ValueId> originals = m.node.outputs;
  const size_t moving = std::min(m.moving_outputs, originals.size());
  for (size_t i = 0; i < moving; ++i) {
    if (originals[i] != kNoId) m.node.outputs[i] = graph.add_value();
  }
  for (size_t i = 0; i < graph.node(id).inputs.size(); ++i) {
    const ValueId input = graph.node(id).inputs[i];
    if (input != kNoId && input != m.node.input(i) && twins[input] != kNoId) graph.set_unfeedable(input);
  }
  graph.replace_node(id, m.node);
  if (moving == 0) return;
  infer_node(graph, id);
  for (size_t i = 0; i < moving; ++i) {
    if (originals[i] == kNoId) continue;
    // A target that is computed tells a Reshape's inference nothing here.
    if (m.node.op == "Reshape" || m.node.op == "weft.ReshapeImage") {
      ValueType type = type_of(graph, originals[i]);
      std::rotate(type.shape.begin() + 1, type.shape.begin() + 2, type.shape.end());
      graph.set_type(m.node.outputs[i], type);
    }
    graph.add_node({.op = "Transpose",
                    .inputs = {m.node.outputs[i]},
                    .outputs = {originals[i]},
                    .attributes = Attributes().set_ints("perm", to_first(m.rank).dims())});
    // A kept value may be fed, so its readers must go on reading it.
    if (!graph.value(originals[i]).kept && type_of(graph, originals[i]).shape.rank() == m.rank)
      twins[originals[i]] = m.node.outputs[i];
  }
}

// A control dependency must not keep a Transpose alive.
void await_twins(Graph& graph, NodeId id, const std::vector<ValueId>& twins) {
  if (graph.node(id).after.empty()) return;
  Node node = graph.node(id);
  for (ValueId& value : node.after) {
    if (twins[value] != kNoId) value = twins[value];
  }
  graph.replace_node(id, std::move(node));
}

// The inputs whose layout the node may take.
std::span<const ValueId> leading_inputs(const Node& node, const LayoutRule& rule) {
  return std::span(node.inputs).first(rule.follows == kAnyInput || node.inputs.empty() ? node.inputs.size() : 1);
}

// Where the model itself leaves the layout on its way to a convolution, what it left is a twin already.
void find_given_twins(const Graph& graph, std::span<const NodeId> order, std::vector<ValueId>& twins) {
  std::vector<uint8_t> convolved(graph.value_limit());
  for (size_t i = order.size(); i-- > 0;) {
    const Node& node = graph.node(order[i]);
    const ValueId output = node.output();
    const bool leads = output != kNoId && convolved[output] != 0;
    const std::optional<LayoutRule> rule = find_layout_rule(require_op(node.op));
    if (rule && (leads || rule->follows == kNothing)) {
      for (const ValueId input : leading_inputs(node, *rule)) {
        if (input != kNoId) convolved[input] = 1;
      }
    } else if (leads && node.op == "Transpose" && !graph.value(output).kept) {
      const size_t rank = type_of(graph, output).shape.rank();
      if (rank >= 3 && permutation_of(graph, node) == to_first(rank)) twins[output] = node.input(0);
    }
  }
}

}  // namespace

void choose_layouts(Graph& graph) {
  const std::vector<NodeId> order = topological_order(graph);
  std::vector<ValueId> twins(graph.value_limit(), kNoId);
  find_given_twins(graph, order, twins);
  bool changed = false;
  for (const NodeId id : order) {
    await_twins(graph, id, twins);
    const Node& node = graph.node(id);
    const std::optional<LayoutRule> rule = find_layout_rule(require_op(node.op));
    if (!rule) continue;
    const std::span<const ValueId> inputs = leading_inputs(node, *rule);
    const auto twinned = std::find_if(inputs.begin(), inputs.end(),
                                      [&](ValueId input) { return input != kNoId && twins[input] != kNoId; });
    if (twinned == inputs.end() && rule->follows != kNothing) continue;
    Move m(graph, twins, node, twinned == inputs.end() ? 0 : type_of(graph, *twinned).shape.rank());
    if (rule->move(m)) commit(m, id, twins);
    changed = true;
  }
  if (!changed) return;
  remove_dead_code(graph);
  remove_no_ops(graph);
  merge_common_subexpressions(graph);
}

}  // namespace weft
