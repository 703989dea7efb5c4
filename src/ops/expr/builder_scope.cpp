#include "ops/expr/builder_scope.h"

#include <algorithm>

#include "ops/control/loop_layout.h"
#include "ops/invoke.h"
#include "ops/nodes.h"
#include "ops/traits.h"

namespace weft::expr {
namespace {

// A Var holds the depth of its scope above the id of its value.
constexpr int kIdBits = 24;
constexpr int32_t kIdMask = (1 << kIdBits) - 1;
constexpr int32_t kMaxDepth = INT32_MAX >> kIdBits;

// Enough for lists of sizes, axes and pads. Larger constants are left to the pass that weighs their memory.
constexpr Dim kMostFoldedElements = 64;

constinit BuilderScope* innermost = nullptr;

}  // namespace

BuilderScope::BuilderScope(Graph& graph)
    : graph(graph), outer_(innermost), depth_(outer_ == nullptr ? 0 : outer_->depth_ + 1) {
  if (depth_ > kMaxDepth) fail(ErrorCode::kLimit, "subgraphs are nested more than {} deep", kMaxDepth);
  innermost = this;
}

BuilderScope::~BuilderScope() { innermost = outer_; }

BuilderScope& BuilderScope::current() { return *innermost; }

BuilderScope& BuilderScope::of(const Graph& graph) {
  BuilderScope* scope = innermost;
  while (&scope->graph != &graph) scope = scope->outer_;
  return *scope;
}

BuilderScope& BuilderScope::of(Var var) {
  BuilderScope* scope = innermost;
  while (var && scope->depth_ > var.bits_ >> kIdBits) scope = scope->outer_;
  return *scope;
}

Var BuilderScope::var(ValueId id) const {
  if (id > kIdMask) fail(ErrorCode::kLimit, "the graph has more than {} values", kIdMask);
  Var result;
  if (id != kNoId) result.bits_ = depth_ << kIdBits | id;
  return result;
}

ValueId BuilderScope::id(Var var) {
  if (!var) return kNoId;
  if (&of(var) == this) return var.bits_ & kIdMask;
  const ValueId outer = outer_->id(var);
  const GraphValue& value = outer_->graph.value(outer);
  if (value.constant) return graph.add_constant(value.constant);
  const auto index = static_cast<size_t>(std::find(captures_->begin(), captures_->end(), outer) - captures_->begin());
  if (index == captures_->size()) captures_->push_back(outer);
  std::vector<ValueId> inner = graph.captures();
  inner.resize(captures_->size(), kNoId);
  if (inner[index] == kNoId) inner[index] = graph.add_value({}, value.type);
  graph.set_captures(std::move(inner));
  return graph.captures()[index];
}

Vars BuilderScope::add(Node node, size_t output_count) {
  check_signature(require_op(node.op), node.attributes, node.inputs.size(), output_count);
  if (node.name.empty()) node.name = name;
  node.block = block;
  node.outputs.clear();
  Vars outputs;
  while (outputs.size() < output_count) {
    node.outputs.push_back(graph.add_value());
    outputs.push_back(var(node.outputs.back()));
  }
  const NodeId added = graph.add_node(std::move(node));
  infer(added);
  if (output_count != 1 || !graph.node(added).after.empty()) return outputs;
  if (Tensor known = known_output(graph.node(added))) {
    graph.set_constant(graph.remove_node(added).output(), std::make_shared<Constant>(std::move(known)));
  }
  return outputs;
}

Tensor BuilderScope::fold(const Node& node) const {
  const ValueType& type = type_of(graph, node.output());
  if (type.kind != ValueKind::kTensor || type.optional || !type.shape.is_static() ||
      type.shape.product() > kMostFoldedElements || has_subgraphs(node) || is_random(node)) {
    return {};
  }
  std::vector<Value> inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] == kNoId) continue;
    if (graph.constant(node.inputs[i]) == nullptr) return {};
    inputs[i] = *graph.constant(node.inputs[i]);
  }
  const std::vector<Value> results = try_evaluate(node, inputs);
  return results.empty() ? Tensor() : results[0].tensor();
}

Attribute BuilderScope::subgraph(const char* attribute, std::span<const ValueType> inputs,
                                 std::vector<ValueId>& captures, Body body) {
  const auto result = std::make_shared<Graph>();
  result->name = attribute;
  const std::unique_ptr<BuilderScope> inner = open(*result);
  inner->captures_ = &captures;
  inner->name = name;
  inner->purpose = purpose;
  const auto ports = [&](const Vars& vars) {
    std::vector<Port> list;
    for (const Var each : vars) list.push_back({.value = inner->id(each), .declared = each.type()});
    return list;
  };
  Vars arguments;
  for (const ValueType& type : inputs) arguments.push_back(inner->var(result->add_value({}, type)));
  result->set_outputs(ports(body(arguments)));
  result->set_inputs(ports(arguments));
  return Attribute::of_graph(attribute, result);
}

void InferringScope::infer(NodeId id) { infer_node(graph, id); }

void on_behalf_of(NodeId id, int32_t block, FunctionRef<void()> build) {
  BuilderScope& scope = BuilderScope::current();
  const Node node = scope.graph.node(id);
  scope.name = node_label(scope.graph, node);
  scope.block = block;
  try {
    build();
  } catch (Error& error) {
    blame_node(error, scope.graph, node);
    throw;
  }
  scope.block = 0;
}

void redefine(ValueId id, Var value, ValueId after) {
  BuilderScope& scope = BuilderScope::current();
  Node identity = {
      .op = "Identity", .name = scope.name, .inputs = {scope.id(value)}, .outputs = {id}, .block = scope.block};
  if (after != kNoId) identity.after.push_back(after);
  scope.graph.add_node(std::move(identity));
  // The operator that was replaced may have known more of its shape than those that replace it.
  const ValueType& known = scope.graph.value(id).type;
  if (known.shape.has_rank() && !value.dims().is_static()) assume_type(value, known);
}

void assume_type(Var var, const ValueType& type) {
  BuilderScope& scope = BuilderScope::of(var);
  if (var.constant() == nullptr) scope.graph.set_type(scope.id(var), type);
}

Vars scan_with(std::span<const Var> states, std::span<const Var> sequences, Attributes settings, Body body) {
  BuilderScope& scope = BuilderScope::current();
  Node node{.op = "Scan", .attributes = std::move(settings)};
  node.attributes.set_int("num_scan_inputs", static_cast<int64_t>(sequences.size()));
  std::vector<ValueType> types;
  for (size_t i = 0; i < states.size() + sequences.size(); ++i) {
    const Var input = i < states.size() ? states[i] : sequences[i - states.size()];
    node.inputs.push_back(scope.id(input));
    types.push_back(i < states.size() ? input.type() : slice_type(node, i - states.size(), input.type()));
  }
  node.attributes.set(scope.subgraph("body", types, node.captures, body));
  const size_t output_count = node.attributes.find("body")->as_graph().outputs().size();
  // How many stacks there are is known only now, so the last direction given stands for the rest.
  if (const std::span<const int64_t> given = node.attributes.get_ints("scan_output_directions"); !given.empty()) {
    std::vector<int64_t> directions(given.begin(), given.end());
    directions.resize(output_count - states.size(), given.back());
    node.attributes.set_ints("scan_output_directions", directions);
  }
  for (const char* list : {"scan_output_axes", "scan_output_directions"}) {
    if (node.attributes.get_ints(list).empty()) node.attributes.erase(list);
  }
  return scope.add(std::move(node), output_count);
}

}  // namespace weft::expr
