#include <algorithm>
#include <unordered_map>

#include "gpu/fusions.h"
#include "graph/algorithms.h"
#include "graph/provisional.h"
#include "ops/linear/layers.h"
#include "ops/movement/strided.h"
#include "ops/packed_source.h"
#include "passes/rewrite/rewrite.h"

namespace weft::gpu {
namespace {

// What every device holds in one buffer.
constexpr Dim kMostJoinedBytes = 128 << 20;

// A weight as the rows of a joined one, or as its columns.
class Part final : public Constant::Source {
 public:
  Part(std::shared_ptr<Constant> whole, const Shape& shape, size_t axis, Dim start, Dim length)
      : whole_(std::move(whole)), shape_(shape), axis_(axis), start_(start), length_(length) {}

  Tensor restore() const override { return slice_axis(whole_->tensor(), axis_, start_, length_).view(shape_); }

 private:
  std::shared_ptr<Constant> whole_;
  Shape shape_;
  size_t axis_;
  Dim start_, length_;
};

// Weights side by side, once they are wanted.
class Joining final : public ProvisionalSource {
 public:
  Joining(const Shape& shape, size_t axis) : shape_(shape), axis_(axis) {}

  void add(const Constant& part, const Shape& shape) { parts_.emplace_back(part, shape); }

  Tensor restore() const override {
    std::vector<Tensor> tensors;
    tensors.reserve(parts_.size());
    for (const auto& [part, shape] : parts_) tensors.push_back(part.tensor().view(shape));
    return concatenate(tensors.size(), [&](size_t i) -> const Tensor& { return tensors[i]; }, shape_, axis_);
  }

 private:
  std::vector<std::pair<Constant, Shape>> parts_;
  Shape shape_;
  size_t axis_;
};

class Joiner {
 public:
  explicit Joiner(Graph& graph) : graph_(graph) {
    for_each_graph(graph, [&](const Graph& current) {
      for (ValueId id = 0; id < current.value_limit(); ++id) {
        if (current.has_value(id)) ++holders_[current.value(id).constant.get()];
      }
    });
  }

  void join_readers(ValueId x) {
    const std::vector<NodeId> readers = graph_.value(x).consumers;
    for (const NodeId first : readers) {
      if (!can_join(first, x)) continue;
      std::vector<NodeId> siblings;
      Dim bytes = 0;
      for (const NodeId id : readers) {
        if (!can_join(id, x) || !are_alike(graph_.node(first), graph_.node(id))) continue;
        const Constant& weights = *constant_at(graph_.node(id), 1);
        bytes += static_cast<Dim>(weights.count() * width_of(weights.dtype()));
        siblings.push_back(id);
      }
      if (siblings.size() > 1 && bytes <= kMostJoinedBytes) return join(siblings);
    }
  }

 private:
  const std::shared_ptr<Constant>& constant_at(const Node& node, size_t input) const {
    return graph_.value(node.inputs[input]).constant;
  }
  Dim columns_of(const Node& node) const { return type_of(graph_, node.output()).shape.dim(-1); }

  // Each input after the first is a weight of its own, with a run of elements or a column for each result.
  bool can_join(NodeId id, ValueId x) const {
    const Node& node = graph_.node(id);
    if (!is_one_of(node.op, {"weft.MatMul", kLinearOp, "com.microsoft.MatMulNBits"}) || node.inputs[0] != x)
      return false;
    // The residual of the first, and g_idx of the last, do not go by column.
    if (node.input(node.op == "weft.MatMul" ? 3 : 4) != kNoId || graph_.value(node.output()).kept) return false;
    if (columns_of(node) <= 0 || columns_of(node) % static_cast<Dim>(kernels::kPanelColumns) != 0) return false;
    if (node.op == "weft.MatMul" && type_of(graph_, node.inputs[1]).shape.rank() != 2) return false;
    return std::ranges::all_of(std::span(node.inputs).subspan(1), [&](ValueId input) {
      if (input == kNoId) return true;
      const Constant* constant = graph_.value(input).constant.get();
      return constant != nullptr && constant->count() > 0 && only_consumer(graph_, input) == id &&
             holders_.at(constant) == 1;
    });
  }

  bool are_alike(const Node& a, const Node& b) const {
    if (a.op != b.op || settings_of(a) != settings_of(b)) return false;
    for (size_t i = 1; i < std::max(a.inputs.size(), b.inputs.size()); ++i) {
      const ValueType &first = type_of(graph_, a.input(i)), &second = type_of(graph_, b.input(i));
      if (first.dtype != second.dtype) return false;
      if (a.input(i) != kNoId && first.shape.product() / columns_of(a) != second.shape.product() / columns_of(b))
        return false;
    }
    return true;
  }

  static Attributes settings_of(const Node& node) {
    Attributes attributes = node.attributes;
    attributes.erase("N");
    return attributes;
  }

  // Null unless all are packed already, which saves unpacking them.
  std::shared_ptr<Constant> join_panels(std::span<const NodeId> siblings, size_t input, const Shape& shape) const {
    std::vector<const GgmlWeights*> parts;
    for (const NodeId id : siblings) parts.push_back(GgmlWeights::of(*constant_at(graph_.node(id), input)));
    if (std::ranges::contains(parts, nullptr)) return nullptr;
    auto whole = std::make_shared<Constant>(Tensor::placeholder(DType::kUint8, shape));
    whole->release(std::make_shared<PackedSource>(std::make_shared<GgmlWeights>(parts), input, DType::kUint8));
    return whole;
  }

  ValueId join_weights(std::span<const NodeId> siblings, size_t input, Dim columns) {
    const Node& first = graph_.node(siblings[0]);
    const Dim length = constant_at(first, input)->shape().product() / columns_of(first);
    const size_t axis = input == 1 && first.op == "weft.MatMul" && int_attribute(first, "transB") == 0 ? 1 : 0;
    const auto shape_for = [&](Dim count) {
      return input > 1 && length == 1 ? Shape{count} : axis == 0 ? Shape{count, length} : Shape{length, count};
    };
    std::shared_ptr<Constant> whole = join_panels(siblings, input, shape_for(columns));
    if (!whole) {
      const auto joining = std::make_shared<Joining>(shape_for(columns), axis);
      for (const NodeId id : siblings) {
        joining->add(*constant_at(graph_.node(id), input), shape_for(columns_of(graph_.node(id))));
      }
      whole = std::make_shared<Constant>(Tensor::placeholder(constant_at(first, input)->dtype(), shape_for(columns)));
      whole->release(joining);
    }
    Dim start = 0;
    for (const NodeId id : siblings) {
      Constant& part = *constant_at(graph_.node(id), input);
      const Dim own = columns_of(graph_.node(id));
      part.release(std::make_shared<Part>(whole, part.shape(), axis, start, own));
      start += own;
    }
    return graph_.add_constant(whole);
  }

  void join(std::span<const NodeId> siblings) {
    Node product = graph_.node(siblings[0]);
    Node split = {.op = "Split", .attributes = Attributes().set_int("axis", -1)};
    std::vector<int64_t> sizes;
    Dim columns = 0;
    for (const NodeId id : siblings) {
      columns += sizes.emplace_back(columns_of(graph_.node(id)));
      split.outputs.push_back(graph_.node(id).output());
    }
    for (size_t i = 1; i < product.inputs.size(); ++i) {
      if (product.inputs[i] != kNoId) product.inputs[i] = join_weights(siblings, i, columns);
    }
    if (product.attributes.has("N")) product.attributes.set_int("N", columns);
    ValueType type = type_of(graph_, product.output());
    type.shape[type.shape.rank() - 1] = columns;
    product.outputs = {graph_.add_value({}, type)};
    split.inputs = {product.output(), add_ints(graph_, sizes)};
    graph_.add_node(std::move(product));
    for (const NodeId id : siblings) remove_unused(graph_, graph_.remove_node(id).inputs);
    graph_.add_node(std::move(split));
  }

  Graph& graph_;
  std::unordered_map<const Constant*, int> holders_;  // The values, in any graph, that each constant is.
};

}  // namespace

void join_sibling_products(Graph& graph) {
  Joiner joiner(graph);
  for (ValueId id = 0, limit = graph.value_limit(); id < limit; ++id) {
    if (graph.has_value(id) && graph.value(id).consumers.size() > 1) joiner.join_readers(id);
  }
}

}  // namespace weft::gpu
