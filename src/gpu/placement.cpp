// A node runs on the GPU if it reads data, and the GPU can compute it. Data is what comes from a weight or from an
// input that holds signals, as opposed to sizes, ids and masks. The rest is small, and is often needed in the engine.
#include "gpu/placement.h"

#include <algorithm>

#include "core/convert.h"
#include "gpu/rule.h"
#include "graph/algorithms.h"
#include "ops/nodes.h"

namespace weft::gpu {
namespace {

constexpr TypeSet kSignalTypes = kFloatTypes | kTinyFloatTypes | kSmallIntegerTypes;
// More than the frequencies of a rotary embedding, from which angles are best computed in the engine.
constexpr size_t kLeastWeightCount = 257;

bool allows(TypeSet allowed, DType dtype) { return dtype == DType::kUnknown || is_in(dtype, allowed); }

bool is_source_of_data(const GraphValue& value) {
  if (value.producer != kNoId || !allows(kSignalTypes, value.type.dtype)) return false;
  return !value.constant || value.constant->count() >= kLeastWeightCount;
}

bool is_too_large(const Graph& graph, ValueId id, size_t most_bytes) {
  const ValueType& type = type_of(graph, id);
  if (id == kNoId || !type.shape.is_static()) return false;
  const DType stored = graph.value(id).constant ? type.dtype : DType::kFloat32;
  return packed_bytes(stored, type.shape.product()) > static_cast<int64_t>(most_bytes);
}

bool can_be_in_pieces(const Graph& graph, const Node& node, size_t input, size_t most_bytes) {
  const Rule& rule = *find_rule(node.op);
  const GraphValue& value = graph.value(node.inputs[input]);
  const Shape& shape = value.type.shape;
  if (input != rule.weight_input || !value.constant || value.kept || shape.rank() != rule.rank_in_pieces) return false;
  const Dim rows = rule.weight_order != nullptr
                       ? shape[rule.weight_order({require_op(node.op), node.attributes}, shape)[0]]
                       : shape[0];
  // Panels of a ggml type may be a little larger than its rows.
  return 2 * kPieceRows * packed_bytes(value.type.dtype, shape.product() / rows) <= static_cast<int64_t>(most_bytes);
}

bool fits_buffers(const Graph& graph, const Node& node, size_t most_bytes) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (is_too_large(graph, node.inputs[i], most_bytes) && !can_be_in_pieces(graph, node, i, most_bytes)) return false;
  }
  return std::ranges::none_of(node.outputs, [&](ValueId id) { return is_too_large(graph, id, most_bytes); });
}

// Another node waits for it, so that its checks are made.
bool only_checks(const Graph& graph, NodeId id) {
  return std::ranges::none_of(graph.node(id).outputs, [&](ValueId output) {
    if (output == kNoId) return false;
    const auto reads = [&](NodeId reader) { return !std::ranges::contains(graph.node(reader).after, output); };
    return graph.is_exposed(output) || std::ranges::any_of(graph.value(output).consumers, reads);
  });
}

}  // namespace

bool reads_no_elements(const OpDef& op) {
  return has_trait(op, kReadsOnlyShape) || is_one_of(op.name, {"EyeLike", "RandomNormalLike", "RandomUniformLike"});
}

const char* why_not_on_gpu(const Graph& graph, const Node& node) {
  const Rule* rule = find_rule(node.op);
  if (rule == nullptr || rule->dispatch == nullptr) return "no shader";
  const OpDef& op = require_op(node.op);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueType& type = type_of(graph, node.inputs[i]);
    if (type.kind > ValueKind::kTensor || type.optional) return "not a tensor";
    if (!is_read_by_engine(*rule, op, i) && !allows(rule->input_types, type.dtype)) return "no shader for its types";
  }
  for (const ValueId output : node.outputs) {
    if (!allows(rule->output_types, type_of(graph, output).dtype)) return "no shader for its types";
  }
  return rule->refuse != nullptr ? rule->refuse(graph, node) : nullptr;
}

std::vector<const char*> place_nodes(const Graph& graph, size_t most_bytes) {
  std::vector<const char*> reasons(graph.node_limit());
  std::vector<uint8_t> is_computed_from_data(graph.value_limit());
  const auto is_data = [&](ValueId id) {
    return id != kNoId && (is_computed_from_data[id] != 0 || is_source_of_data(graph.value(id)));
  };
  for (const NodeId id : topological_order(graph)) {
    const Node& node = graph.node(id);
    const OpDef& op = require_op(node.op);
    const bool is_source = op.start != nullptr || has_trait(op, kRandom);
    const bool reads_data = !reads_no_elements(op) && std::ranges::any_of(node.inputs, is_data);
    const char*& reason = reasons[id];
    if (op.start != nullptr) {
      reason = "control flow";
    } else if (!reads_data) {
      reason = is_source ? "random numbers" : "shape arithmetic";
    } else if (only_checks(graph, id)) {
      reason = "only checks sizes";
    } else if (reason = why_not_on_gpu(graph, node); reason == nullptr) {
      if (!fits_buffers(graph, node, most_bytes)) reason = "above the device's limit for a buffer";
    }
    for (const ValueId output : node.outputs) {
      if (output == kNoId) continue;
      // Whole numbers that have come back from the device are sizes or indices from then on.
      const bool is_signal = reason == nullptr || allows(kSignalTypes, type_of(graph, output).dtype);
      is_computed_from_data[output] = (reads_data || is_source) && is_signal ? 1 : 0;
    }
  }
  return reasons;
}

}  // namespace weft::gpu
