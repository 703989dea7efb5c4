#include "passes/rewrite/rewrite.h"

#include <algorithm>

#include "ops/invoke.h"

namespace weft {
namespace {

const Attribute& attribute_of(const Node& node, const char* name) {
  const Attribute* attribute = find_attribute(require_op(node.op), node.attributes, name);
  if (attribute == nullptr) fail(ErrorCode::kInvalidModel, "{} needs the attribute {}", node.op, name);
  return *attribute;
}

// Looks outwards from where `unused` probably stands, since outputs tend to have consecutive ids. A node that loses
// the readers of its many outputs one by one is then not searched from the start for each.
bool has_used_output(const Graph& graph, const Node& node, ValueId unused) {
  const size_t start = std::min(static_cast<size_t>(unused - node.output()), node.outputs.size());
  for (size_t distance = 0; distance <= node.outputs.size(); ++distance) {
    if (is_used(graph, node.output(start + distance)) || is_used(graph, node.output(start - distance))) return true;
  }
  return false;
}

}  // namespace

std::optional<double> scalar_of(const Graph& graph, ValueId id) {
  const Tensor* tensor = graph.constant(id);
  if (tensor == nullptr || tensor->count() != 1 || tensor->dtype() == DType::kString) return std::nullopt;
  return tensor->real_at(0);
}

NodeId only_consumer(const Graph& graph, ValueId id) {
  if (id == kNoId || graph.value(id).consumers.size() != 1 || graph.is_exposed(id)) return kNoId;
  return graph.value(id).consumers[0];
}

bool has_trait(const Node& node, Trait trait) {
  const OpDef* op = find_op(node.op);
  return op != nullptr && has_trait(*op, trait);
}

int64_t int_attribute(const Node& node, const char* name) { return attribute_of(node, name).as_int(); }

float float_attribute(const Node& node, const char* name) { return attribute_of(node, name).as_float(); }

Shape permutation_of(const Graph& graph, const Node& transpose) {
  const Shape& shape = type_of(graph, transpose.input(0)).shape;
  const std::span<const int64_t> given = transpose.attributes.get_ints("perm");
  const size_t rank = given.empty() ? shape.rank() : given.size();
  if (shape.has_rank() ? shape.rank() != rank : rank == 0 || rank > kMaxRank) return Shape::unknown_rank();
  Shape permutation;
  uint32_t seen = 0;
  for (size_t i = 0; i < rank; ++i) {
    const int64_t axis = given.empty() ? static_cast<int64_t>(rank - 1 - i) : given[i];
    if (axis < 0 || axis >= static_cast<int64_t>(rank) || (seen >> axis & 1) != 0) return Shape::unknown_rank();
    seen |= 1U << axis;
    permutation.push_back(axis);
  }
  return permutation;
}

ValueId emit_typed(Graph& graph, std::string_view op, std::initializer_list<ValueId> inputs,
                   const Attributes& attributes) {
  const ValueId output = graph.emit(op, inputs, attributes);
  infer_node(graph, graph.value(output).producer);
  return output;
}

ValueId add_ints(Graph& graph, std::span<const int64_t> values) {
  return graph.add_constant(Tensor::from_ints(values));
}

void replace_op(Graph& graph, NodeId id, std::string_view op, std::span<const ValueId> inputs,
                const Attributes& attributes) {
  while (!inputs.empty() && inputs.back() == kNoId) inputs = inputs.first(inputs.size() - 1);
  Node node = graph.node(id);
  node.op = op;
  node.inputs.assign(inputs.begin(), inputs.end());
  node.attributes = attributes;
  graph.replace_node(id, std::move(node));
}

bool forward_value(Graph& graph, ValueId from, ValueId to) {
  if (from == kNoId || to == kNoId || graph.value(from).kept) return false;
  graph.replace_uses(from, to);
  return true;
}

void remove_unused(Graph& graph, std::vector<ValueId> values) {
  while (!values.empty()) {
    const ValueId id = values.back();
    values.pop_back();
    if (!graph.has_value(id) || is_used(graph, id)) continue;
    const GraphValue& value = graph.value(id);
    if (value.producer == kNoId) {
      if (value.constant) graph.remove_value(id);
      continue;
    }
    if (has_used_output(graph, graph.node(value.producer), id)) continue;
    const Node node = graph.remove_node(value.producer);
    for (const ValueId output : node.outputs) {
      if (output != kNoId) graph.remove_value(output);
    }
    for (size_t slot = 0; slot < node.use_count(); ++slot) values.push_back(node.use(slot));
  }
}

void edit_subgraphs(Graph& graph, NodeId id, FunctionRef<void(Graph&)> edit) {
  for (Attribute& attribute : graph.edit_attributes(id)) {
    if (attribute.kind() == AttributeKind::kGraph) edit(attribute.edit_graph());
  }
}

Tensor evaluate(std::string_view op, std::initializer_list<Tensor> inputs, const Attributes& attributes) {
  std::vector<Value> values(inputs.begin(), inputs.end());
  Value output;
  RunState state;
  Invoker().invoke(require_op(op), attributes, values, {&output, 1}, nullptr, state);
  return output.tensor();
}

}  // namespace weft
