#include "passes/rewrite/captures.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "passes/passes.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

std::vector<ValueId> selected(std::span<const ValueId> values, const std::vector<bool>& keep) {
  std::vector<ValueId> result;
  for (size_t i = 0; i < values.size(); ++i) {
    if (keep[i]) result.push_back(values[i]);
  }
  return result;
}

// Calls `release` with each subgraph's value for each capture that goes, once it is a capture no longer.
void keep_captures(Graph& graph, NodeId id, const std::vector<bool>& keep,
                   FunctionRef<void(Graph& subgraph, ValueId inner, ValueId outer)> release) {
  const std::vector<ValueId> outer = graph.node(id).captures;
  std::vector<ValueId> remaining = selected(outer, keep);
  if (remaining.size() == outer.size()) return;
  edit_subgraphs(graph, id, [&](Graph& subgraph) {
    const std::vector<ValueId> inner = subgraph.captures();
    subgraph.set_captures(selected(inner, keep));
    for (size_t i = 0; i < inner.size(); ++i) {
      if (!keep[i] && inner[i] != kNoId) release(subgraph, inner[i], outer[i]);
    }
  });
  Node node = graph.node(id);
  node.captures = std::move(remaining);
  graph.replace_node(id, std::move(node));
}

bool is_dequantized_constant(const Graph& graph, ValueId id) {
  const Node* node = graph.producer(id);
  return node != nullptr && node->op == "DequantizeLinear" && !graph.value(id).kept &&
         std::ranges::all_of(node->inputs, [&](ValueId input) {
           return input == kNoId || (graph.value(input).constant && !graph.value(input).kept);
         });
}

}  // namespace

void sink_captured_constants(Graph& graph, NodeId id) {
  std::vector<bool> keep;
  for (const ValueId capture : graph.node(id).captures) {
    keep.push_back(!graph.value(capture).constant || graph.value(capture).kept);
  }
  keep_captures(graph, id, keep, [&](Graph& subgraph, ValueId inner, ValueId outer) {
    subgraph.set_constant(inner, graph.value(outer).constant);
    graph.set_unfeedable(outer);
  });
}

void sink_captured_dequantization(Graph& graph, NodeId id) {
  std::vector<bool> keep;
  for (const ValueId capture : graph.node(id).captures) keep.push_back(!is_dequantized_constant(graph, capture));
  keep_captures(graph, id, keep, [&](Graph& subgraph, ValueId inner, ValueId outer) {
    Node copy = *graph.producer(outer);
    for (ValueId& input : copy.inputs) {
      if (input == kNoId) continue;
      graph.set_unfeedable(input);
      input = subgraph.add_constant(graph.value(input).constant);
    }
    copy.outputs = {inner};
    subgraph.add_node(std::move(copy));
    graph.set_unfeedable(outer);
  });
}

void prune_captures(Graph& graph, NodeId id) {
  std::vector<bool> keep(graph.node(id).captures.size());
  edit_subgraphs(graph, id, [&](Graph& subgraph) {
    for (size_t i = 0; i < subgraph.captures().size(); ++i) {
      if (is_used(subgraph, subgraph.captures()[i])) keep[i] = true;
    }
  });
  keep_captures(graph, id, keep, [](Graph& subgraph, ValueId inner, ValueId) { subgraph.remove_value(inner); });
}

std::vector<NodeId> inline_subgraph(Graph& graph, NodeId id, const Graph& subgraph) {
  // This keeps the subgraph alive.
  const Node owner = graph.remove_node(id);
  std::vector<ValueId> copies(subgraph.value_limit(), kNoId);
  for (size_t i = 0; i < subgraph.captures().size(); ++i) {
    if (subgraph.captures()[i] != kNoId) copies[subgraph.captures()[i]] = owner.captures[i];
  }
  for (size_t i = 0; i < subgraph.inputs().size(); ++i) copies[subgraph.inputs()[i].value] = owner.input(i);
  // The copies are nameless, since names inside a subgraph may shadow outer ones.
  const auto copy_value = [&](ValueId inner) {
    if (inner == kNoId) return kNoId;
    const GraphValue& value = subgraph.value(inner);
    if (copies[inner] == kNoId) copies[inner] = value.constant ? graph.add_constant(value.constant) : graph.add_value();
    return copies[inner];
  };

  std::vector<NodeId> added;
  for (const NodeId inner : topological_order(subgraph)) {
    Node node = subgraph.node(inner);
    node.name = node_label(subgraph, subgraph.node(inner));
    for (std::vector<ValueId>* list : {&node.inputs, &node.outputs, &node.captures, &node.after}) {
      for (ValueId& value : *list) value = copy_value(value);
    }
    added.push_back(graph.add_node(std::move(node)));
  }
  for (size_t i = 0; i < owner.outputs.size(); ++i) {
    if (owner.outputs[i] == kNoId) continue;
    Node identity;
    identity.op = "Identity";
    identity.inputs.push_back(copy_value(subgraph.outputs()[i].value));
    identity.outputs.push_back(owner.outputs[i]);
    added.push_back(graph.add_node(std::move(identity)));
  }
  return added;
}

void sink_constants(Graph& graph) {
  for (const NodeId id : graph.node_ids()) {
    sink_captured_constants(graph, id);
    edit_subgraphs(graph, id, [](Graph& subgraph) { sink_constants(subgraph); });
  }
}

}  // namespace weft
