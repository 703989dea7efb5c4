#include "passes/graph_passes.h"
#include "passes/rewrite/captures.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

void trim_outputs(Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  size_t count = node.outputs.size();
  while (count > 1 && !is_used(graph, node.outputs[count - 1])) --count;
  if (count == node.outputs.size() || !has_trait(node, kExtraOutputs)) return;
  const std::vector<ValueId> outputs = node.outputs;
  Node trimmed = node;
  trimmed.outputs.resize(count);
  graph.replace_node(id, std::move(trimmed));
  for (const ValueId output : std::span(outputs).subspan(count)) {
    if (output != kNoId) graph.remove_value(output);
  }
}

}  // namespace

void remove_dead_code(Graph& graph) {
  for (const NodeId id : graph.node_ids()) prune_captures(graph, id);
  std::vector<ValueId> values;
  // One output stands for its node.
  std::vector<bool> listed(graph.node_limit());
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    const NodeId producer = graph.has_value(id) ? graph.value(id).producer : kNoId;
    if (producer == kNoId || !listed[producer]) values.push_back(id);
    if (producer != kNoId) listed[producer] = true;
  }
  remove_unused(graph, std::move(values));
  for (const NodeId id : graph.node_ids()) trim_outputs(graph, id);
}

}  // namespace weft
