#include "passes/standard_layers.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "graph/algorithms.h"
#include "ops/attention/attention_gradient.h"
#include "ops/expr/builder_scope.h"
#include "ops/expr/expansion.h"
#include "ops/linear/layers.h"
#include "passes/passes.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

ValueId dequantized(Graph& graph, ValueId stored, const kernels::GgmlType& type) {
  const std::shared_ptr<Constant> rows = graph.value(stored).constant;
  if (!rows) fail(ErrorCode::kUnsupported, "ONNX cannot hold {} weights that are not constant", type.name);
  const GgmlWeights packed(rows->tensor(), type);
  const kernels::GgmlMatrix& matrix = packed.matrix();
  const auto count = static_cast<Dim>(matrix.columns), length = static_cast<Dim>(matrix.depth());
  const auto span_size = static_cast<Dim>(type.span_size()), spans = length / span_size;
  const DType nibbles = type.has_minimum ? DType::kUint4 : DType::kInt4;
  const Tensor quants(type.bits() <= 4 ? nibbles : DType::kInt8, {count, length});
  Tensor scales(DType::kFloat32, {count, spans}), minimums(DType::kFloat32, {count, spans, 1});
  for (size_t i = 0; i < scales.count(); ++i) {
    const kernels::GgmlSpan span = kernels::read_span(matrix, i / scales.size(1), i % scales.size(1));
    std::copy_n(span.quants, span_size, Tensor(quants).data<int8_t>() + i * type.span_size());
    scales.data<float>()[i] = span.scale;
    minimums.data<float>()[i] = span.minimum;
  }
  // An adapter finds its layer by this name.
  const std::string name = format("{}_stored", graph.value(stored).name);
  const ValueId named = graph.add_constant(quants, graph.find_value(name) == kNoId ? name : std::string_view());
  const ValueId scaled = graph.emit("DequantizeLinear", {named, graph.add_constant(scales)},
                                    Attributes().set_int("axis", 1).set_int("block_size", span_size));
  if (!type.has_minimum) return scaled;
  const ValueId by_span = graph.emit("Reshape", {scaled, add_ints(graph, std::array{count, spans, span_size})});
  const ValueId shifted = graph.emit("Add", {by_span, graph.add_constant(minimums)});
  return graph.emit("Reshape", {shifted, add_ints(graph, std::array{count, length})});
}

ValueId as_floats(Graph& graph, const Node& layer) {
  const ValueId stored = layer.input(kLayerWeights);
  if (const kernels::GgmlType* type = ggml_type_of(layer.attributes)) return dequantized(graph, stored, *type);
  if (type_of(graph, stored).dtype == DType::kFloat32) return stored;
  return graph.emit("Cast", {stored}, Attributes().set_int("to", static_cast<int64_t>(DType::kFloat32)));
}

bool expand_gradients(Graph& graph) {
  std::vector<NodeId> ids = graph.node_ids();
  std::erase_if(ids, [&](NodeId id) { return graph.node(id).op != kAttentionGradientOp; });
  if (ids.empty()) return false;
  infer_types(graph);
  const expr::InferringScope scope(graph);
  for (const NodeId id : ids) expr::on_behalf_of(id, 0, [&] { expr::expand_node(id, expr::SizeChecks::kByExpansion); });
  return true;
}

}  // namespace

bool standardize_layers(Graph& graph) {
  bool found = false;
  edit_each_graph(graph, [&](Graph& current) {
    found |= expand_gradients(current);
    std::unordered_map<ValueId, ValueId> floats;
    for (const NodeId id : current.node_ids()) {
      const Node layer = current.node(id);
      if (!is_layer(layer)) continue;
      found = true;
      const auto [entry, is_new] = floats.try_emplace(layer.input(kLayerWeights));
      if (is_new) entry->second = as_floats(current, layer);
      if (layer.op == kEmbeddingOp) {
        replace_op(current, id, "Gather", std::array{entry->second, layer.input(0)});
      } else if (layer.op == kTransposedLinearOp) {
        replace_op(current, id, "MatMul", std::array{layer.input(0), entry->second});
      } else if (const std::array operands = {layer.input(0), current.emit("Transpose", {entry->second})};
                 layer.input(2) == kNoId) {
        replace_op(current, id, "MatMul", operands);
      } else {
        replace_op(current, id, "Add", std::array{current.emit("MatMul", {operands[0], operands[1]}), layer.input(2)});
      }
      remove_unused(current, {layer.input(kLayerWeights)});
    }
  });
  return found;
}

}  // namespace weft
