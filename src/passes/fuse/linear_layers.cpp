#include "passes/fuse/linear_layers.h"

#include <algorithm>
#include <array>
#include <optional>

#include "graph/algorithms.h"
#include "passes/analysis/contents.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

struct LinearLayer {
  ValueId x;
  ValueId matrix;  // `x` with its leading axes merged.
  ValueId weights;
  ValueId bias;
  Shape shape;  // That of `x`, with the weights' columns last.
};

std::optional<LinearLayer> layer_before(const Graph& graph, const Node& reshape) {
  const Node* gemm = graph.producer(reshape.input(0));
  if (gemm == nullptr || gemm->op != "Gemm" || only_consumer(graph, reshape.input(0)) == kNoId) return std::nullopt;
  if (int_attribute(*gemm, "transA") != 0 || int_attribute(*gemm, "transB") != 0) return std::nullopt;
  if (float_attribute(*gemm, "alpha") != 1 || float_attribute(*gemm, "beta") != 1) return std::nullopt;
  const Node* merge = graph.producer(gemm->input(0));
  if (merge == nullptr || !is_one_of(merge->op, {"Reshape", "Flatten"}) || graph.value(gemm->input(0)).kept)
    return std::nullopt;

  LinearLayer layer = {.x = merge->input(0),
                       .matrix = gemm->input(0),
                       .weights = gemm->input(1),
                       .bias = gemm->input(2),
                       .shape = type_of(graph, merge->input(0)).shape};
  const Shape& weights = type_of(graph, layer.weights).shape;
  if (weights.rank() != 2 || layer.shape.rank() < 2 || !dims_equal(layer.shape.dim(-1), weights[0]))
    return std::nullopt;
  if (layer.bias != kNoId && !shapes_equal(type_of(graph, layer.bias).shape, {weights[1]})) return std::nullopt;
  layer.shape[layer.shape.rank() - 1] = weights[1];
  return layer;
}

// The input of the MatMul, or kNoId if the Reshape may ask for other axes than the layer's.
ValueId product_input(Graph& graph, const Node& reshape, const LinearLayer& layer, const Contents& contents) {
  ValueType type = type_of(graph, reshape.output());
  if (shapes_equal(layer.shape, type.shape)) return layer.x;
  // Inference doubts the target's second size, which may be 0 and so copy another.
  const Tensor* target = contents.find(reshape.input(1));
  const Dim columns = layer.shape.dim(-1);
  if (target == nullptr || target->count() != layer.shape.rank() || target->count() < 3 || columns <= 0 ||
      type.shape.rank() != target->count() || !shapes_equal(layer.shape, Shape(target->span<Dim>()))) {
    return kNoId;
  }
  const ValueId x = graph.emit("weft.LeadingSizes", {layer.x}, Attributes().set_int("columns", columns));
  type.shape[type.shape.rank() - 1] = type_of(graph, layer.x).shape.dim(-1);
  graph.set_type(x, type);
  return x;
}

void fuse_layer(Graph& graph, NodeId id, const Contents& contents) {
  const Node reshape = graph.node(id);
  const std::optional<LinearLayer> layer = layer_before(graph, reshape);
  if (!layer || type_of(graph, reshape.input(1)).kind != ValueKind::kTensor || graph.value(reshape.input(1)).kept)
    return;
  const ValueId x = product_input(graph, reshape, *layer, contents);
  if (x == kNoId) return;
  if (layer->bias == kNoId) {
    replace_op(graph, id, "MatMul", std::array{x, layer->weights});
  } else {
    replace_op(graph, id, "Add", std::array{emit_typed(graph, "MatMul", {x, layer->weights}), layer->bias});
  }
  graph.set_unfeedable(layer->matrix);
  graph.set_unfeedable(reshape.input(1));
  remove_unused(graph, reshape.inputs);
}

}  // namespace

void fuse_linear_layers(Graph& graph) {
  if (std::ranges::none_of(graph.node_ids(), [&](NodeId id) { return graph.node(id).op == "Gemm"; })) return;
  Contents contents(graph);
  for (const NodeId id : topological_order(graph)) {
    if (!graph.has_node(id)) continue;
    contents.visit(graph.node(id));
    if (graph.node(id).op == "Reshape") fuse_layer(graph, id, contents);
  }
}

}  // namespace weft
