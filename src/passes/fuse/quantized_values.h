#pragma once

#include <optional>

#include "ops/quantized/quants.h"
#include "passes/rewrite/rewrite.h"

// The questions that the passes for quantised models share.
namespace weft {

inline bool is_scalar(const Graph& graph, ValueId id) { return type_of(graph, id).shape.product() == 1; }

inline bool is_float32(const Graph& graph, ValueId id) { return type_of(graph, id).dtype == DType::kFloat32; }

inline bool is_bytes(const Graph& graph, ValueId id) { return is_in(type_of(graph, id).dtype, kByteQuantTypes); }

// A DequantizeLinear or QuantizeLinear node whose quantised values are bytes and whose scale is float32.
inline bool is_bytewise(const Graph& graph, const Node& node, ValueId quants) {
  return is_bytes(graph, quants) && is_float32(graph, node.input(1));
}

// Such a node that also has one scale, and float32 on its other side.
inline bool is_plain_conversion(const Graph& graph, const Node& node) {
  const bool quantizes = node.op == "QuantizeLinear";
  return is_bytewise(graph, node, quantizes ? node.output() : node.input(0)) && is_scalar(graph, node.input(1)) &&
         is_float32(graph, quantizes ? node.input(0) : node.output()) && node.attributes.get_int("precision", 0) == 0;
}

// A constant scale and zero point under which dequantising keeps the order of bytes, and quantising undoes it.
struct Encoding {
  DType dtype;
  double scale, zero;
  bool operator==(const Encoding&) const = default;
};

// The node has the scale of `quants` as input `scale`, and their zero point as the next.
inline std::optional<Encoding> encoding_of(const Graph& graph, const Node& node, size_t scale, ValueId quants) {
  const std::optional<double> step = scalar_of(graph, node.input(scale));
  const std::optional<double> zero = node.input(scale + 1) == kNoId ? 0 : scalar_of(graph, node.input(scale + 1));
  if (!step || !zero || !(*step >= 1e-30 && *step <= 1e30)) return std::nullopt;
  return Encoding{type_of(graph, quants).dtype, *step, *zero};
}

// The QuantizeLinear node would give back the bytes that the DequantizeLinear node reads.
inline bool is_round_trip(const Graph& graph, const Node& dequantize, const Node& quantize) {
  if (!is_plain_conversion(graph, dequantize) || !is_plain_conversion(graph, quantize)) return false;
  const std::optional<Encoding> encoding = encoding_of(graph, dequantize, 1, dequantize.input(0));
  return encoding && encoding == encoding_of(graph, quantize, 1, quantize.output());
}

// Most models do not, and need not be searched.
inline bool holds_bytes(const Graph& graph) {
  for (ValueId id = 0; id < graph.value_limit(); ++id) {
    if (graph.has_value(id) && is_bytes(graph, id)) return true;
  }
  return false;
}

}  // namespace weft
