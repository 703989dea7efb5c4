#include "passes/rewrite/calls.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "passes/rewrite/captures.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

void prefix_name(Graph& graph, NodeId id, const std::string& prefix) {
  Node node = graph.node(id);
  node.name = format("{}/{}", prefix, node_label(graph, node));
  graph.replace_node(id, std::move(node));
  if (graph.node(id).op == kCallOp) return;
  edit_subgraphs(graph, id, [&](Graph& subgraph) {
    for (const NodeId inner : subgraph.node_ids()) prefix_name(subgraph, inner, prefix);
  });
}

// What waited for `from`, and only waited, waits for `to`.
void move_waiters(Graph& graph, ValueId from, ValueId to) {
  for (const NodeId id : std::vector(graph.value(from).consumers)) {
    Node node = graph.node(id);
    std::replace(node.after.begin(), node.after.end(), from, to);
    graph.replace_node(id, std::move(node));
  }
}

bool has_own_calls(const Graph& graph) {
  const std::vector<NodeId> nodes = graph.node_ids();
  return std::any_of(nodes.begin(), nodes.end(),
                     [&](NodeId id) { return is_one_of(graph.node(id).op, {kCallOp, kStopGradientOp}); });
}

}  // namespace

std::vector<NodeId> inline_call(Graph& graph, NodeId id) {
  const Node call = graph.node(id);
  const std::string prefix(node_label(graph, call));
  std::vector<NodeId> added = inline_subgraph(graph, id, call.attributes.find("body")->as_graph());
  ValueId last_draw = call.after.empty() ? kNoId : call.after.back();
  for (const NodeId copy : added) {
    prefix_name(graph, copy, prefix);
    if (!may_draw(graph, graph.node(copy))) continue;
    Node node = graph.node(copy);
    node.after.insert(node.after.end(), call.after.begin(), call.after.end());
    last_draw = node.output();
    graph.replace_node(copy, std::move(node));
  }
  if (last_draw != kNoId && call.output() != kNoId) move_waiters(graph, call.output(), last_draw);
  return added;
}

void expand_in_order(Graph& graph, FunctionRef<std::vector<NodeId>(NodeId)> expand) {
  std::vector<NodeId> pending = topological_order(graph);
  std::reverse(pending.begin(), pending.end());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    const std::vector<NodeId> added = expand(id);
    pending.insert(pending.end(), added.rbegin(), added.rend());
    if (graph.has_node(id)) graph.add_node(graph.remove_node(id));
  }
}

bool has_calls(const Graph& graph) {
  bool found = false;
  for_each_graph(graph, [&](const Graph& each) { found |= has_own_calls(each); });
  return found;
}

void inline_calls(Graph& graph, bool keep_gradients) {
  edit_each_graph(graph, [&](Graph& each) {
    if (!has_own_calls(each)) return;
    expand_in_order(each, [&](NodeId id) {
      const Node& node = each.node(id);
      if (node.op == kStopGradientOp && !keep_gradients) replace_op(each, id, "Identity", node.inputs);
      const bool inlines = node.op == kCallOp && !(keep_gradients && node.attributes.has("vjp"));
      return inlines ? inline_call(each, id) : std::vector<NodeId>();
    });
  });
}

void drop_seeds(Graph& graph) {
  edit_each_graph(graph, [](Graph& each) {
    for (const NodeId id : each.node_ids()) each.edit_attributes(id).erase("seed");
  });
}

bool may_draw(const Graph& graph, const Node& node) {
  bool draws = false;
  const auto look = [&](const Graph& owner, const Node& inner) {
    const bool is_idle = inner.op == "Dropout" && (inner.input(2) == kNoId || scalar_of(owner, inner.input(2)) == 0);
    draws |= has_trait(inner, kRandom) && !is_idle;
  };
  look(graph, node);
  for (const Attribute& attribute : node.attributes) {
    if (attribute.kind() != AttributeKind::kGraph || attribute.name() == "vjp") continue;
    for_each_graph(attribute.as_graph(), [&](const Graph& owner) {
      for (const NodeId id : owner.node_ids()) look(owner, owner.node(id));
    });
  }
  return draws;
}

}  // namespace weft
