#include "ops/control/loop_layout.h"

#include <algorithm>

#include "core/error.h"

namespace weft {
namespace {

// A Loop's states follow its iteration number and its condition, and its body returns the condition before them.
size_t inputs_before_states(const Node& node) { return node.op == "Loop" ? 2 : 0; }
size_t outputs_before_states(const Node& node) { return node.op == "Loop" ? 1 : 0; }

// With those that a Loop may leave out.
size_t input_count(const Node& node) { return std::max(node.inputs.size(), inputs_before_states(node)); }

int64_t scanned_count(const Node& node) { return node.attributes.get_int("num_scan_inputs", 0); }

size_t state_count(const Node& node) {
  return input_count(node) - inputs_before_states(node) - static_cast<size_t>(scanned_count(node));
}

}  // namespace

LoopLayout::LoopLayout(const Node& node)
    : first_input(inputs_before_states(node)), first_output(outputs_before_states(node)), states(state_count(node)) {
  const Attribute* body = node.attributes.find("body");
  if (body == nullptr || !fits(node, body->as_graph())) {
    fail(ErrorCode::kInvalidModel, "the body of node \"{}\" ({}) does not fit it", node.name, node.op);
  }
}

bool LoopLayout::fits(const Node& node, const Graph& body) {
  const int64_t scanned = scanned_count(node);
  return scanned >= 0 && scanned <= static_cast<int64_t>(input_count(node) - inputs_before_states(node)) &&
         body.inputs().size() == input_count(node) &&
         body.outputs().size() >= outputs_before_states(node) + std::max(state_count(node), node.outputs.size());
}

int64_t scan_setting(const Node& node, const char* list, size_t index) {
  const std::span<const int64_t> entries = node.attributes.get_ints(list);
  return index < entries.size() ? entries[index] : 0;
}

ValueType slice_type(const Node& scan, size_t index, ValueType type) {
  if (!type.shape.has_rank()) return type;
  const int64_t axis = scan_setting(scan, "scan_input_axes", index);
  const auto rank = static_cast<int64_t>(type.shape.rank());
  if (axis < -rank || axis >= rank) return {};
  type.shape.erase(resolve_axis(axis, type.shape.rank()));
  return type;
}

}  // namespace weft
