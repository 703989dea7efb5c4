#include "ops/nodes.h"

#include <algorithm>

#include "ops/invoke.h"

namespace weft {

const ValueType& type_of(const Graph& graph, ValueId id) {
  static const ValueType unknown;
  return id == kNoId ? unknown : graph.value(id).type;
}

bool is_used(const Graph& graph, ValueId id) {
  return id != kNoId && (!graph.value(id).consumers.empty() || graph.is_exposed(id));
}

bool has_subgraphs(const Node& node) {
  return std::any_of(node.attributes.begin(), node.attributes.end(),
                     [](const Attribute& attribute) { return attribute.kind() == AttributeKind::kGraph; });
}

std::vector<Operand> operands_of(const Graph& graph, const Node& node) {
  std::vector<Operand> inputs;
  for (const ValueId input : node.inputs) {
    inputs.push_back({.present = input != kNoId, .type = type_of(graph, input), .tensor = graph.constant(input)});
  }
  return inputs;
}

bool infer_node(Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  const std::vector<Operand> inputs = operands_of(graph, node);
  std::vector<ValueType> outputs(node.outputs.size());
  try {
    const OpDef& op = require_op(node.op);
    check_signature(op, node.attributes, inputs.size(), outputs.size());
    infer_op(op, node.attributes, inputs, outputs);
  } catch (const Error&) {
    return false;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs[i] != kNoId) graph.set_type(node.outputs[i], outputs[i]);
  }
  return true;
}

std::vector<Value> try_evaluate(const Node& node, std::span<Value> inputs) {
  std::vector<Value> outputs(node.outputs.size());
  RunState state;
  try {
    Invoker().invoke(require_op(node.op), node.attributes, inputs, outputs, nullptr, state);
  } catch (const Error&) {
    outputs.clear();
  }
  return outputs;
}

}  // namespace weft
