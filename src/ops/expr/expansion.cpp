#include "ops/expr/expansion.h"

#include <algorithm>

#include "ops/expr/builder_scope.h"
#include "ops/nodes.h"

namespace weft::expr {
namespace {

const OpDef& row_of(const Node& node) {
  const OpDef* imported = find_imported_op(node.op);
  return imported != nullptr ? *imported : require_op(node.op);
}

// A node with open sizes may stay, with outputs that nothing reads, so that a run checks its inputs without computing
// it. Returns one of those outputs to wait for.
ValueId detach_as_check(Graph& graph, NodeId id, SizeChecks checks) {
  Node node = graph.node(id);
  const auto is_open = [&](ValueId input) { return input != kNoId && !type_of(graph, input).shape.is_static(); };
  if (checks == SizeChecks::kByExpansion || row_of(node).infer == nullptr ||
      std::ranges::none_of(node.inputs, is_open)) {
    graph.remove_node(id);
    return kNoId;
  }
  ValueId awaited = kNoId;
  for (ValueId& output : node.outputs) {
    if (output != kNoId) awaited = output = graph.add_value({}, type_of(graph, output));
  }
  graph.replace_node(id, std::move(node));
  return awaited;
}

// Puts `output`, which has lost its producer, wherever `value` stands, and removes `value`.
void take_over(Graph& graph, ValueId value, ValueId output) {
  const auto rename_in = [&](NodeId id) {
    Node node = graph.node(id);
    for (auto* list : {&node.inputs, &node.captures, &node.after, &node.outputs})
      std::ranges::replace(*list, value, output);
    graph.replace_node(id, std::move(node));
  };
  rename_in(graph.value(value).producer);
  while (!graph.value(value).consumers.empty()) rename_in(graph.value(value).consumers.back());
  graph.remove_value(value);
}

}  // namespace

NodeContext::NodeContext(Graph& graph, NodeId id) : row_(row_of(graph.node(id))), graph_(graph), id_(id) {}

bool NodeContext::is(std::string_view op) const { return node().op == op; }

Var NodeContext::input(size_t index) const { return BuilderScope::of(graph_).var(node().input(index)); }

Var NodeContext::required_input(size_t index) const {
  if (!input(index)) fail(ErrorCode::kInvalidModel, "input {} is missing", index);
  return input(index);
}

const Attribute* NodeContext::attr(const char* name) const { return find_attribute(row_, node().attributes, name); }

int64_t NodeContext::int_attr(const char* name) const { return op_context().attr_int(name); }

float NodeContext::float_attr(const char* name) const { return op_context().attr_float(name); }

std::string_view NodeContext::string_attr(const char* name) const { return op_context().attr_string(name); }

std::span<const int64_t> NodeContext::ints_attr(const char* name) const { return op_context().attr_ints(name); }

void NodeContext::refuse(std::string_view variant) const {
  fail(ErrorCode::kUnsupported, "there is no {} for {}", BuilderScope::current().purpose, variant);
}

bool Expansion::wants(size_t output) const { return BuilderScope::of(graph_).is_wanted(node().output(output)); }

void Expansion::set(size_t output, Var value) {
  if (node().output(output) == kNoId) return;
  results_.resize(output_count());
  const DType dtype = type_of(graph_, node().output(output)).dtype;
  results_[output] = dtype == DType::kUnknown ? value : cast(value, dtype);
}

Vars Expansion::main_op(const char* name, std::span<const Var> inputs, size_t output_count) const {
  Attributes attributes;
  for (const Attribute& attribute : node().attributes) {
    if (find_word(require_op(name).attributes, attribute.name()) >= 0) attributes.set(attribute);
  }
  std::string& current = BuilderScope::current().name;
  const std::string usual = std::exchange(current, current.empty() ? node().name : current);
  Vars outputs = op_outputs(name, inputs, output_count, {}, &attributes);
  current = usual;
  return outputs;
}

void expand_node(NodeId id, SizeChecks checks) {
  BuilderScope& scope = BuilderScope::current();
  Graph& graph = scope.graph;
  const ValueId first_new = graph.value_limit();
  const std::vector<ValueId> outputs = graph.node(id).outputs;
  Expansion expansion(graph, id);
  expansion.op_context().op().expand(expansion);
  std::vector<ValueId> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!expansion.result(i) && expansion.wants(i)) expansion.refuse(format("a node whose output {} is used", i));
    results.push_back(scope.id(expansion.result(i)));
  }

  const ValueId check = detach_as_check(graph, id, checks);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueId result = results[i];
    if (result == kNoId) continue;
    if (check == kNoId && result >= first_new && graph.producer(result) != nullptr) {
      take_over(graph, result, outputs[i]);
      std::ranges::replace(results, result, outputs[i]);
    } else {
      redefine(outputs[i], scope.var(result), check);
    }
  }
}

}  // namespace weft::expr
