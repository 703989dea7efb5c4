#include "session/graph_editor.h"

#include <algorithm>

#include "core/error.h"
#include "graph/algorithms.h"
#include "ops/op.h"
#include "ops/traits.h"
#include "passes/passes.h"
#include "session/session.h"

namespace weft {
namespace {

const Port* port_of(const std::vector<Port>& ports, ValueId id) {
  for (const Port& port : ports) {
    if (port.value == id) return &port;
  }
  return nullptr;
}

bool is_bound(const Graph& graph, ValueId id) {
  const std::vector<ValueId>& captures = graph.captures();
  return port_of(graph.inputs(), id) != nullptr || std::find(captures.begin(), captures.end(), id) != captures.end();
}

void measure(const Graph& graph, size_t depth, size_t& nodes) {
  check_nesting(depth);
  for (const NodeId id : graph.node_ids()) {
    if (++nodes > kMaxNodes) fail(ErrorCode::kLimit, "the subgraph has more than {} nodes", kMaxNodes);
    for (const Attribute& attribute : graph.node(id).attributes) {
      if (attribute.kind() == AttributeKind::kGraph) measure(attribute.as_graph(), depth + 1, nodes);
    }
  }
}

}  // namespace

GraphEditor::GraphEditor(Model model) : model_(std::move(model)) {
  Graph& graph = model_.graph;
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (graph.has_value(id) && !graph.value(id).constant) graph.set_type(id, {});
  }
  for (const Port& port : graph.inputs()) graph.set_type(port.value, port.declared);
  for (const NodeId id : graph.node_ids()) nodes_[graph.node(id).name] = id;
}

Graph& GraphEditor::edit() {
  inferred_.reset();
  if (!std::exchange(edited_, true)) {
    // What the file said of its outputs' shapes was said of another graph.
    std::vector<Port> outputs = graph().outputs();
    for (Port& port : outputs) port.declared.shape = Shape::unknown_rank();
    model_.graph.set_outputs(std::move(outputs));
  }
  return model_.graph;
}

NodeId GraphEditor::find_node(const std::string& name) const {
  const auto found = nodes_.find(name);
  return !name.empty() && found != nodes_.end() && graph().has_node(found->second) ? found->second : kNoId;
}

NodeId GraphEditor::add_node(Node node) {
  if (find_node(node.name) != kNoId) fail(ErrorCode::kInvalidModel, "two nodes are named \"{}\"", node.name);
  require_portable(node.op);
  require_op(node.op);
  const NodeId id = edit().add_node(std::move(node));
  return nodes_[graph().node(id).name] = id;
}

void GraphEditor::remove_value(ValueId id) {
  if (is_bound(graph(), id)) {
    fail(ErrorCode::kInvalidModel, "cannot remove the value \"{}\", an input or a capture", graph().value(id).name);
  }
  edit().remove_value(id);
}

void GraphEditor::replace_uses(ValueId from, ValueId to) {
  Graph& graph = edit();
  const NodeId spared = graph.value(to).producer;
  Node node = spared == kNoId ? Node() : graph.node(spared);
  graph.replace_uses(from, to);
  if (spared != kNoId) graph.replace_node(spared, std::move(node));
}

void GraphEditor::declare_type(ValueId id, const ValueType& type) {
  if (graph().value(id).constant) {
    fail(ErrorCode::kInvalidInput, "\"{}\" is a constant, whose type is that of its tensor", graph().value(id).name);
  }
  Graph& graph = edit();
  graph.set_type(id, type);
  const auto retyped = [&](std::vector<Port> ports) {
    for (Port& port : ports) {
      if (port.value == id) port.declared = type;
    }
    return ports;
  };
  graph.set_inputs(retyped(graph.inputs()));
  graph.set_outputs(retyped(graph.outputs()));
}

void GraphEditor::set_ports(std::vector<Port> ports, bool are_inputs) {
  Graph& graph = edit();
  NameIndex seen;
  for (Port& port : ports) {
    if (const Port* old = port_of(are_inputs ? graph.inputs() : graph.outputs(), port.value)) {
      port.declared = old->declared;
      port.fallback = old->fallback;
      if (port.name.empty()) port.name = old->name;
    } else {
      port.declared = graph.value(port.value).constant ? ValueType() : graph.value(port.value).type;
    }
    if (port.name.empty()) port.name = graph.value(port.value).name;
    if (!port.name.empty() && seen[port.name]++ > 0) {
      fail(ErrorCode::kInvalidModel, "two {} are named \"{}\"", are_inputs ? "inputs" : "outputs", port.name);
    }
  }
  if (are_inputs) return graph.set_inputs(std::move(ports));
  graph.set_outputs(std::move(ports));
}

const Graph& GraphEditor::inferred() {
  if (inferred_) return *inferred_;
  validate(graph());
  require_supported(graph());
  auto copy = std::make_unique<Graph>(graph());
  infer_types(*copy);
  std::vector<Port> outputs = copy->outputs();
  for (Port& port : outputs) {
    const ValueType& proven = copy->value(port.value).type;
    const ValueType& declared = port.declared;
    if (proven.dtype == DType::kUnknown) continue;
    if (proven.kind != declared.kind || proven.dtype != declared.dtype ||
        shapes_conflict(proven.shape, declared.shape)) {
      port.declared = proven;
    }
  }
  copy->set_outputs(std::move(outputs));
  inferred_ = std::move(copy);
  return *inferred_;
}

const ValueType& GraphEditor::type_of(ValueId id) {
  return (graph().value(id).producer == kNoId ? graph() : inferred()).value(id).type;
}

Model GraphEditor::snapshot() {
  // Going through the form that files have gives the graph every guarantee that a reader gives.
  Model model = build_model(describe_model(inferred(), model_.metadata));
  detach_constants(model.graph);
  sink_constants(model.graph);
  infer_types(model.graph);
  return model;
}

Attribute subgraph_attribute(const std::string& name, const Graph& graph) {
  size_t nodes = 0;
  measure(graph, 1, nodes);
  return Attribute::of_graph(name, std::make_shared<Graph>(graph));
}

}  // namespace weft
