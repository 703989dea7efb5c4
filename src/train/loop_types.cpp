#include "train/loop_types.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "ops/control/join_types.h"
#include "passes/analysis/inference.h"
#include "passes/rewrite/calls.h"
#include "passes/rewrite/rewrite.h"

namespace weft::train {
namespace {

void infer_subgraph(Graph& subgraph) {
  Contents contents(subgraph);
  infer_through_loops(subgraph, contents);
}

void set_input_type(Graph& body, size_t index, const ValueType& type) {
  set_type_with_symbols(body, body.inputs()[index].value, type);
}

// Assumes that each state keeps its first type, and forgets whatever the body contradicts until the rest is proven.
std::vector<ValueType> infer_states(const Graph& outer, const Node& node, Graph& body) {
  const LoopLayout layout(node);
  std::vector<ValueType> states;
  for (size_t i = layout.first_input; i < node.inputs.size(); ++i) {
    const ValueType& type = type_of(outer, node.inputs[i]);
    if (states.size() < layout.states) {
      states.push_back(type);
    } else {
      set_input_type(body, i, slice_type(node, i - layout.states, type));
    }
  }
  for (bool proven = false; !proven;) {
    for (size_t i = 0; i < states.size(); ++i) set_input_type(body, layout.first_input + i, states[i]);
    infer_subgraph(body);
    proven = true;
    for (size_t i = 0; i < states.size(); ++i) {
      const ValueType either = join_types(states[i], type_of(body, body.outputs()[layout.first_output + i].value));
      proven &= either == states[i];
      states[i] = either;
    }
  }
  return states;
}

}  // namespace

LoopLayout::LoopLayout(const Node& node) : first_input(node.op == "Loop" ? 2 : 0), first_output(first_input / 2) {
  const size_t inputs = std::max(node.inputs.size(), first_input);
  const int64_t scanned = node.attributes.get_int("num_scan_inputs", 0);
  states = inputs - first_input - static_cast<size_t>(scanned);
  const Attribute* body = node.attributes.find("body");
  if (scanned < 0 || scanned > static_cast<int64_t>(inputs) || body == nullptr ||
      body->as_graph().inputs().size() != inputs ||
      body->as_graph().outputs().size() < first_output + std::max(states, node.outputs.size())) {
    fail(ErrorCode::kInvalidModel, "the body of node \"{}\" ({}) does not fit it", node.name, node.op);
  }
}

int64_t scan_setting(const Node& node, const char* list, size_t index) {
  const std::span<const int64_t> entries = node.attributes.get_ints(list);
  return index < entries.size() ? entries[index] : 0;
}

ValueType slice_type(const Node& scan, size_t index, ValueType type) {
  Shape& shape = type.shape;
  if (shape.has_rank()) shape.erase(resolve_axis(scan_setting(scan, "scan_input_axes", index), shape.rank()));
  return type;
}

void infer_through_loops(Graph& graph, NodeId id, Contents& contents, bool must_run) {
  const Node& node = graph.node(id);
  std::vector<ValueType> states;
  edit_subgraphs(graph, id, [&](Graph& subgraph) {
    type_captures(graph, node, subgraph);
    if (is_one_of(node.op, {"Loop", "Scan"})) {
      states = infer_states(graph, node, subgraph);
      return;
    }
    // A custom rule keeps the types that it was traced with.
    const bool is_called = node.op == kCallOp && &subgraph == &node.attributes.find("body")->as_graph();
    for (size_t i = 0; is_called && i < subgraph.inputs().size(); ++i) {
      set_input_type(subgraph, i, type_of(graph, node.input(i)));
    }
    infer_subgraph(subgraph);
  });
  infer_outputs(graph, id, contents, must_run);
  for (size_t i = 0; i < states.size(); ++i) {
    // Only a shape with no unknown size is proven equal to itself.
    const bool is_steady = shapes_equal(states[i].shape, states[i].shape);
    if (is_steady && node.output(i) != kNoId) graph.set_type(node.outputs[i], states[i]);
  }
}

void infer_through_loops(Graph& graph, Contents& contents) {
  for (const NodeId id : topological_order(graph)) infer_through_loops(graph, id, contents, false);
}

}  // namespace weft::train
