#include "passes/narrow_weights.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "graph/algorithms.h"
#include "ops/invoke.h"
#include "ops/linear/layers.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

// Smaller weights, such as biases and norms, save little and are the most sensitive.
constexpr size_t kLeastElements = 4096;
constexpr size_t kBlock = 32;
constexpr int64_t kNoAxis = -1;

// The axis along which the node's results each depend on one slice of the weight, so that each can have its own scale.
int64_t channel_axis(const Node& node, ValueId id, size_t rank) {
  const OpDef* op = find_op(node.op);
  if (op == nullptr || op->weight_channel_axis == nullptr) return kNoAxis;
  const auto index = static_cast<size_t>(std::ranges::find(node.inputs, id) - node.inputs.begin());
  const std::optional<size_t> axis = op->weight_channel_axis(node.attributes, index, rank);
  return axis ? static_cast<int64_t>(*axis) : kNoAxis;
}

int64_t channel_axis(const Graph& graph, ValueId id) {
  const size_t rank = graph.value(id).constant->shape().rank();
  int64_t axis = kNoAxis;
  for (const NodeId consumer : graph.value(id).consumers) {
    axis = rank < 2 ? kNoAxis : channel_axis(graph.node(consumer), id, rank);
    if (axis == kNoAxis) break;
  }
  return axis;
}

bool is_read_by_layers(const Graph& graph, ValueId id) {
  const std::vector<NodeId>& readers = graph.value(id).consumers;
  return !readers.empty() && std::ranges::all_of(readers, [&](NodeId reader) {
    const Node& node = graph.node(reader);
    return is_layer(node) && node.input(kLayerWeights) == id && node.input(0) != id;
  });
}

struct Narrow {
  std::shared_ptr<Constant> original, quants, scales;
  Attributes attributes;
};

// Symmetric quantised values, with a scale for each channel or, for int4, for each block of a channel. Returns what
// they stand for.
Tensor quantize(const Tensor& weight, DType to, size_t channels, Narrow& narrow) {
  const bool blocked = to == DType::kInt4;
  const size_t axis = blocked ? 1 - channels : channels;
  const AxisSplit split = split_at_axis(weight.shape(), axis);
  const size_t blocks = (split.length + kBlock - 1) / kBlock;
  Shape shape = {weight.shape()[axis]};
  narrow.attributes.set_int("axis", static_cast<int64_t>(axis));
  if (blocked) {
    shape = weight.shape();
    shape[axis] = static_cast<Dim>(blocks);
    narrow.attributes.set_int("block_size", kBlock);
  }
  const auto group_of = [&](size_t i) {
    const size_t row = i / split.inner;
    const size_t index = row % split.length;
    return blocked ? (row / split.length * blocks + index / kBlock) * split.inner + i % split.inner : index;
  };

  const auto* x = weight.data<float>();
  Tensor scales = Tensor::zeros(DType::kFloat32, shape);
  for (size_t i = 0; i < weight.count(); ++i) {
    float& extreme = scales.data<float>()[group_of(i)];
    if (std::abs(x[i]) > std::abs(extreme)) extreme = x[i];
  }
  // With so few quantised values it pays to use all sixteen, by giving the extreme -8 whatever its sign.
  for (float& scale : scales.span<float>()) scale = blocked ? scale / -8 : std::abs(scale) / 127;
  narrow.scales = std::make_shared<Constant>(convert_fast(scales, narrow.original->dtype()));
  scales = convert_fast(narrow.scales->tensor(), DType::kFloat32);

  Tensor quants(to, weight.shape());
  Tensor restored(DType::kFloat32, weight.shape());
  const float most = blocked ? 7 : 127;
  for (size_t i = 0; i < weight.count(); ++i) {
    const float scale = scales.data<float>()[group_of(i)];
    const float exact = x[i] / scale;
    const float quant = std::isfinite(exact) ? std::clamp(std::nearbyint(exact), -most - 1, most) : 0;
    quants.data<int8_t>()[i] = static_cast<int8_t>(quant);
    restored.data<float>()[i] = quant * scale;
  }
  narrow.quants = std::make_shared<Constant>(std::move(quants));
  return restored;
}

class Narrower {
 public:
  explicit Narrower(DType to) : to_(to) {}
  std::vector<NarrowedWeight> report;

  void visit(Graph& graph, ValueId id) {
    const Constant* constant = graph.has_value(id) ? graph.value(id).constant.get() : nullptr;
    if (constant == nullptr || constant->count() < kLeastElements || graph.is_exposed(id)) return;
    const DType from = constant->dtype();
    if (is_read_by_layers(graph, id)) return narrow_layers(graph, id);
    if (from == to_ || !is_in(from, types(DType::kFloat32, DType::kFloat16))) return;
    const int64_t axis = to_ == DType::kFloat16 ? 0 : channel_axis(graph, id);
    if (axis == kNoAxis) return;

    // Subgraphs share weights, and must go on sharing them.
    size_t index = 0;
    while (index < done_.size() && done_[index].original.get() != constant) ++index;
    if (index == done_.size()) done_.push_back(narrow(graph.value(id), static_cast<size_t>(axis)));
    if (done_[index].quants) replace(graph, id, done_[index]);
  }

 private:
  Narrow narrow(const GraphValue& value, size_t axis) {
    Narrow result = {.original = value.constant};
    const Tensor weight = convert_fast(value.constant->tensor(), DType::kFloat32);
    const DType to = to_ == DType::kInt4 && weight.rank() != 2 ? DType::kInt8 : to_;
    Tensor restored;
    if (to == DType::kFloat16) {
      result.quants = std::make_shared<Constant>(convert_fast(weight, to));
      result.attributes.set_int("to", static_cast<int64_t>(DType::kFloat32));
      restored = convert_fast(result.quants->tensor(), DType::kFloat32);
    } else {
      restored = quantize(weight, to, axis, result);
    }
    if (!report_error(value.name, to, weight, restored)) result.quants.reset();
    return result;
  }

  // Returns false, and reports nothing, if the error is not finite.
  bool report_error(const std::string& name, DType to, const Tensor& weight, const Tensor& restored) {
    double worst = 0;
    double errors = 0;
    double norm = 0;
    for (size_t i = 0; i < weight.count(); ++i) {
      const double exact = weight.data<float>()[i];
      const double error = std::abs(restored.data<float>()[i] - exact);
      worst = std::max(worst, error);
      errors += error * error;
      norm += exact * exact;
    }
    if (!std::isfinite(errors)) return false;
    report.push_back({name, to, weight.count(), worst, norm > 0 ? std::sqrt(errors / norm) : 0});
    return true;
  }

  // These operators read narrow weights themselves, so the matrix is replaced where it is.
  void narrow_layers(Graph& graph, ValueId id) {
    const GraphValue& value = graph.value(id);
    const Shape shape = value.constant->shape();
    const DType from = value.constant->dtype();
    if (!is_in(from, kHalfTypes | types(DType::kFloat32)) || width_of(from) == width_of(to_) || shape.rank() != 2)
      return;
    const Tensor weight = convert_fast(value.constant->tensor(), DType::kFloat32);
    if (to_ == DType::kFloat16) {
      Tensor halves = convert_fast(weight, to_);
      if (!report_error(value.name, to_, weight, convert_fast(halves, DType::kFloat32))) return;
      return graph.set_constant(id, std::make_shared<Constant>(std::move(halves)));
    }
    const bool is_embedding = std::ranges::any_of(value.consumers, [&](NodeId reader) {
      return graph.node(reader).op == kEmbeddingOp || graph.is_exposed(graph.node(reader).output());
    });
    const kernels::GgmlType* type = narrowed_type(to_, shape, is_embedding);
    if (type == nullptr) return;
    Tensor blocks(DType::kUint8, {shape[0], static_cast<Dim>(weight.size(1) / type->block_size() * type->block_bytes)});
    if (!quantize_rows(weight, *type, blocks.data<uint8_t>())) return;
    const Attributes attributes = Attributes().set_string("ggml_type", type->name);
    const Tensor rows =
        evaluate("Range", {Tensor::scalar(DType::kInt32, 0), Tensor::scalar(DType::kInt32, weight.size(0)),
                           Tensor::scalar(DType::kInt32, 1)});
    report_error(value.name, type->bits() == 8 ? DType::kInt8 : DType::kInt4, weight,
                 evaluate(kEmbeddingOp, {rows, blocks}, attributes));
    for (const NodeId reader : value.consumers) graph.edit_attributes(reader) = attributes;
    graph.set_constant(id, std::make_shared<Constant>(std::move(blocks)));
  }

  static void replace(Graph& graph, ValueId id, const Narrow& narrow) {
    const std::string name = graph.value(id).name;
    const auto add = [&](const std::shared_ptr<Constant>& constant, const char* role) {
      const std::string wanted = format("{}_{}", name, role);
      return graph.add_constant(constant, graph.find_value(wanted) == kNoId ? wanted : std::string_view());
    };
    std::vector<ValueId> inputs = {add(narrow.quants, "stored")};
    if (narrow.scales) inputs.push_back(add(narrow.scales, "scale"));
    const ValueId wide = graph.emit(narrow.scales ? "DequantizeLinear" : "Cast", std::move(inputs), narrow.attributes);
    graph.set_type(wide, graph.value(id).type);
    graph.replace_uses(id, wide);
    graph.remove_value(id);
    graph.set_name(wide, name);
  }

  DType to_;
  std::vector<Narrow> done_;
};

}  // namespace

std::vector<NarrowedWeight> narrow_weights(Graph& graph, DType to) {
  Narrower narrower(to);
  edit_each_graph(graph, [&](Graph& current) {
    const ValueId limit = current.value_limit();
    for (ValueId id = 0; id < limit; ++id) narrower.visit(current, id);
  });
  return std::move(narrower.report);
}

}  // namespace weft
