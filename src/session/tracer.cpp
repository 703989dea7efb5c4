#include "session/tracer.h"

#include <algorithm>

#include "formats/spec.h"
#include "graph/algorithms.h"
#include "ops/traits.h"
#include "passes/analysis/inference.h"
#include "passes/rewrite/calls.h"
#include "passes/rewrite/rewrite.h"
#include "session/eager.h"

namespace weft {
namespace {

// A function that was traced for other types than these, such as a symbolic batch, must be inferred again for them.
bool fits_exactly(const Graph& graph, const Node& call) {
  const Graph& body = call.attributes.find("body")->as_graph();
  return std::equal(call.inputs.begin(), call.inputs.end(), body.inputs().begin(), body.inputs().end(),
                    [&](ValueId id, const Port& port) { return type_of(graph, id) == type_of(body, port.value); });
}

// A subgraph that a user built has had no checks, and may capture nothing.
void check_subgraphs(const Node& node) {
  for (const Attribute& attribute : node.attributes) {
    if (attribute.kind() != AttributeKind::kGraph) continue;
    if (!attribute.as_graph().captures().empty()) {
      fail(ErrorCode::kInvalidInput, "{} has captures, which an operator cannot give it", attribute.name());
    }
    validate(attribute.as_graph());
    require_supported(attribute.as_graph());
  }
}

bool is_needed(const Graph& graph, NodeId node, std::span<const ValueId> outputs) {
  std::vector<NodeId> roots;
  for (const ValueId id : outputs) {
    if (graph.value(id).producer != kNoId) roots.push_back(graph.value(id).producer);
  }
  const std::vector<NodeId> needed = producers_first(graph, roots, [](ValueId) { return true; });
  return std::find(needed.begin(), needed.end(), node) != needed.end();
}

}  // namespace

ValueId Tracer::add_input(const ValueType& type) {
  const ValueId id = graph_.add_value();
  set_type_with_symbols(graph_, id, type);
  inputs_.push_back({.value = id, .declared = type});
  return id;
}

ValueId Tracer::add_constant(const Value& value) {
  if (value.kind() != ValueKind::kSequence) return graph_.add_constant(value.tensor());
  Node node = {.op = value.items().empty() ? "SequenceEmpty" : "SequenceConstruct"};
  for (const Value& item : value.items()) node.inputs.push_back(graph_.add_constant(item.tensor()));
  if (node.inputs.empty()) node.attributes.set_int("dtype", static_cast<int64_t>(value.type().dtype));
  return add_node(std::move(node), 1, false).output();
}

const Node& Tracer::add_node(Node node, size_t outputs, bool are_traced) {
  if (static_cast<size_t>(graph_.node_limit()) >= kMaxNodes) {
    fail(ErrorCode::kLimit, "the function has more than {} nodes", kMaxNodes);
  }
  if (!are_traced) {
    eager_op(node.op);
    check_subgraphs(node);
  } else if (node.op == kCallOp) {
    are_traced = fits_exactly(graph_, node);
  }
  if (outputs == 0)
    outputs = usual_output_count(require_op(node.op), node.attributes, type_of(graph_, node.input(1)).shape);
  while (node.outputs.size() < outputs) node.outputs.push_back(graph_.add_value());
  const bool draws = may_draw(graph_, node);
  if (draws && last_draw_ != kNoId) node.after.push_back(last_draw_);

  const NodeId id = graph_.add_node(std::move(node));
  try {
    check_node(graph_, graph_.node(id));
    // A wrong argument is better named by the call than by the node that would meet it.
    if (!are_traced && graph_.node(id).op == kCallOp) infer_outputs(graph_, id, contents_, true);
    if (!are_traced) infer_subgraphs(graph_, id, true);
    infer_outputs(graph_, id, contents_, true);
  } catch (Error& error) {
    if (error.code == ErrorCode::kInvalidModel) error.code = ErrorCode::kInvalidInput;
    graph_.remove_node(id);
    throw;
  }
  if (draws) last_draw_ = graph_.node(id).output();
  return graph_.node(id);
}

const Graph& Tracer::finish(std::span<const ValueId> outputs) {
  std::vector<Port> ports;
  for (const ValueId id : outputs) ports.push_back({.value = id, .declared = graph_.value(id).type});
  // A draw that nothing reads still moves the stream on, as it does when the same code runs eagerly.
  if (last_draw_ != kNoId && !ports.empty() && !is_needed(graph_, graph_.value(last_draw_).producer, outputs)) {
    Node barrier = {.op = "Identity"};
    barrier.inputs.push_back(outputs[0]);
    barrier.after.push_back(last_draw_);
    ports[0].value = add_node(std::move(barrier), 1, false).output();
  }
  graph_.set_inputs(std::move(inputs_));
  graph_.set_outputs(std::move(ports));
  return graph_;
}

void attach_subgraph(Node& node, std::string_view name, const Function& function, std::span<const ValueId> captures) {
  node.attributes.set(function.body().renamed(name));
  if (node.op == kCallOp) return;
  Graph& subgraph = node.attributes.find(name)->edit_graph();
  std::vector<Port> inputs = subgraph.inputs();
  const size_t own = inputs.size() - captures.size();
  std::vector<ValueId> inner(node.captures.size(), kNoId);
  for (size_t i = 0; i < captures.size(); ++i) {
    node.captures.push_back(captures[i]);
    inner.push_back(inputs[own + i].value);
  }
  inputs.erase(inputs.begin() + static_cast<ptrdiff_t>(own), inputs.end());
  subgraph.set_inputs(std::move(inputs));
  subgraph.set_captures(std::move(inner));
  pad_captures(node);
}

}  // namespace weft
