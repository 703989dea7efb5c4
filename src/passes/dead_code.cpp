#include <numeric>

#include "passes/captures.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace weft {
namespace {

// Operators whose later outputs are extras. For others, such as Split, the number of outputs changes the results.
constexpr const char* kHaveExtraOutputs =
    "Dropout/MaxPool/LayerNormalization/SimplifiedLayerNormalization/Unique/SoftmaxCrossEntropyLoss/"
    "com.microsoft.SkipLayerNormalization/com.microsoft.SkipSimplifiedLayerNormalization";

void trim_outputs(Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  size_t count = node.outputs.size();
  while (count > 1 && !is_used(graph, node.outputs[count - 1])) --count;
  if (count == node.outputs.size() || !is_one_of(node.op, kHaveExtraOutputs)) return;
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
  std::vector<ValueId> values(graph.value_limit());
  std::iota(values.begin(), values.end(), 0);
  remove_unused(graph, std::move(values));
  for (const NodeId id : graph.node_ids()) trim_outputs(graph, id);
}

}  // namespace weft
