#include "passes/layout.h"

#include <algorithm>
#include <cmath>

#include "graph/algorithms.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

// Each node that moves gets channels-last twins of its inputs, and a Transpose back makes its old outputs. Those that
// nothing reads any more then die, and so do pairs that cancel.
namespace weft {
namespace {

// Transposing a larger constant would hold a weight twice.
constexpr size_t kMostTransposedElements = 1 << 16;

Shape to_last(size_t rank) {
  Shape order = {0};
  for (size_t axis = 2; axis < rank; ++axis) order.push_back(static_cast<Dim>(axis));
  order.push_back(1);
  return order;
}

Shape to_first(size_t rank) {
  Shape order = {0, static_cast<Dim>(rank - 1)};
  for (size_t axis = 1; axis + 1 < rank; ++axis) order.push_back(static_cast<Dim>(axis));
  return order;
}

// The rewriting of one node. A rule edits `node` and returns true, or returns false to leave the graph's node alone.
class Move {
 public:
  Move(Graph& graph, std::vector<ValueId>& twins, const Node& original, size_t rank)
      : graph(graph), node(original), rank(rank), twins_(twins) {}

  Graph& graph;
  Node node;
  size_t rank;
  size_t moving_outputs = SIZE_MAX;  // How many of the first outputs become channels-last.

  // Replaces an input by its twin. One of a lower rank is taken as it would be broadcast.
  bool move_input(size_t index) {
    ValueId id = node.input(index);
    const Shape shape = type_of(graph, id).shape;
    if (id == kNoId || (shape.product() == 1 && shape.rank() < rank)) return true;
    if (shape.rank() > rank) return false;
    const bool whole = shape.rank() == rank || !shape.has_rank();
    if (whole && static_cast<size_t>(id) < twins_.size() && twins_[id] != kNoId) {
      node.inputs[index] = twins_[id];
      return true;
    }
    const Attributes order = Attributes().set_ints("perm", to_last(rank).dims());
    const Tensor* constant = graph.constant(id);
    if (constant != nullptr && constant->count() <= kMostTransposedElements) {
      Shape padded = Shape::filled(rank - shape.rank(), 1);
      padded.append(shape.dims());
      node.inputs[index] = graph.add_constant(evaluate("Transpose", {constant->view(padded)}, order));
      return true;
    }
    if (!whole) {
      Shape axes;
      while (axes.rank() + shape.rank() < rank) axes.push_back(static_cast<Dim>(axes.rank()));
      id = emit_typed(graph, "Unsqueeze", {id, add_ints(graph, axes.dims())});
    }
    node.inputs[index] = emit_typed(graph, "Transpose", {id}, order);
    return true;
  }

  bool move_all_inputs() {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!type_of(graph, node.inputs[i]).shape.has_rank() || !move_input(i)) return false;
    }
    return true;
  }

  // Without a rank if one is out of range.
  Shape moved_axes(std::span<const int64_t> axes) const {
    const auto limit = static_cast<int64_t>(rank);
    if (axes.size() > rank) return Shape::unknown_rank();
    Shape moved;
    for (const int64_t axis : axes) {
      if (axis < -limit || axis >= limit) return Shape::unknown_rank();
      moved.push_back(to_first(rank).dim(axis));
    }
    return moved;
  }

  bool move_axis_attribute() {
    const int64_t axis = node.op == "Concat" ? node.attributes.get_int("axis", INT64_MAX) : int_attribute(node, "axis");
    const Shape moved = moved_axes({&axis, 1});
    if (moved.has_rank()) node.attributes.set_int("axis", moved[0]);
    return moved.has_rank();
  }

  // An omitted list stands for the first `count` axes.
  Shape move_axes_input(size_t index, Dim count) {
    const Tensor* given = graph.constant(node.input(index));
    if (given == nullptr && (node.input(index) != kNoId || count < 0 || count > static_cast<Dim>(rank)))
      return Shape::unknown_rank();
    const Shape moved =
        given != nullptr ? moved_axes(given->to_ints()) : to_first(rank).slice(0, static_cast<size_t>(count));
    if (!moved.has_rank()) return moved;
    node.inputs.resize(std::max(node.inputs.size(), index + 1), kNoId);
    node.inputs[index] = add_ints(graph, moved.dims());
    return moved;
  }

 private:
  std::vector<ValueId>& twins_;
};

bool move_convolution(Move& m) {
  m.node.attributes.set_int("channels_last", 1);
  if (m.node.op == "weft.Conv" && !m.graph.value(m.node.input(1)).kept) m.node.attributes.set_int("winograd", 1);
  return m.move_input(0) && m.move_input(3);
}

// Its scales, zero points and bias go by filter, in any shape.
bool move_integer_convolution(Move& m) {
  if (m.node.op == "QLinearConv") m.node.op = "com.microsoft.QLinearConv";
  m.node.attributes.set_int("channels_last", 1);
  return m.move_input(0);
}

bool move_quantization(Move& m) { return type_of(m.graph, m.node.input(1)).shape.product() == 1 && m.move_input(0); }

bool move_dynamic_quantization(Move& m) {
  m.moving_outputs = 1;
  return m.move_input(0);
}

bool move_quantized_binary(Move& m) {
  const auto move = [&](size_t i) { return type_of(m.graph, m.node.input(i)).shape.has_rank() && m.move_input(i); };
  return move(0) && move(3);
}

bool move_pool(Move& m) {
  if (m.node.outputs.size() != 1) return false;
  m.node.op = "weft." + m.node.op;
  m.node.attributes.set_int("channels_last", 1);
  return m.move_input(0);
}

bool move_pool_gradient(Move& m) {
  m.node.attributes.set_int("channels_last", 1);
  return m.move_all_inputs();
}

bool move_unary(Move& m) { return m.move_input(0); }
bool move_broadcasting(Move& m) { return m.move_all_inputs(); }
bool move_concat(Move& m) { return m.move_axis_attribute() && m.move_all_inputs(); }
bool move_along_axis(Move& m) { return m.move_axis_attribute() && m.move_input(0); }
bool move_pad(Move& m) { return m.move_axes_input(3, static_cast<Dim>(m.rank)).has_rank() && m.move_input(0); }

bool move_slice(Move& m) {
  const ValueType& starts = type_of(m.graph, m.node.input(1));
  return starts.dtype == DType::kInt64 && m.move_axes_input(3, starts.shape.dim(0)).has_rank() && m.move_input(0);
}

bool move_resize(Move& m) {
  const std::span<const int64_t> given = m.node.attributes.get_ints("axes");
  const Shape axes = given.empty() ? to_first(m.rank) : m.moved_axes(given);
  m.node.attributes.set_ints("axes", axes.dims());
  return axes.has_rank() && m.move_input(0);
}

bool move_reduction(Move& m) {
  const Shape axes = m.move_axes_input(1, -1);
  if (axes.rank() == 0) return false;
  if (int_attribute(m.node, "keepdims") == 0) {
    // The axes that remain must be in the same order in both layouts: no channels, or no spatial axes.
    uint32_t reduced = 0;
    for (const Dim axis : axes) reduced |= 1U << axis;
    const uint32_t channels = 1U << (m.rank - 1);
    if ((reduced & channels) == 0 && (reduced | 1) != channels - 1) return false;
    m.moving_outputs = 0;
  }
  return m.move_input(0);
}

// A Shape alone must not keep a Transpose alive.
bool move_shape(Move& m) {
  if (!m.node.attributes.empty() || !m.move_input(0)) return false;
  m.node.op = "Gather";
  m.node.inputs = {emit_typed(m.graph, "Shape", {m.node.inputs[0]}), add_ints(m.graph, to_first(m.rank).dims())};
  m.moving_outputs = 0;
  return true;
}

// One that no convolution absorbed becomes x * scale + shift, unless it is being trained.
bool move_batch_normalization(Move& m) {
  const Tensor* parts[4];
  const Dim channels = type_of(m.graph, m.node.input(0)).shape.dim(1);
  if (type_of(m.graph, m.node.input(0)).dtype != DType::kFloat32 || !m.move_input(0)) return false;
  bool is_fixed = m.node.outputs.size() == 1 && int_attribute(m.node, "training_mode") == 0;
  for (size_t i = 0; i < 4; ++i) {
    parts[i] = m.graph.constant(m.node.input(i + 1));
    is_fixed = is_fixed && parts[i] != nullptr && parts[i]->shape() == Shape{channels};
  }
  if (!is_fixed) {
    m.node.op = "weft.BatchNormalization";
    m.node.attributes.set_int("channels_last", 1);
    m.moving_outputs = 1;
    return true;
  }
  const float epsilon = float_attribute(m.node, "epsilon");
  Tensor scale(DType::kFloat32, {channels});
  Tensor shift(DType::kFloat32, {channels});
  for (size_t c = 0; c < scale.count(); ++c) {
    const double factor = parts[0]->real_at(c) / std::sqrt(parts[3]->real_at(c) + epsilon);
    scale.data<float>()[c] = static_cast<float>(factor);
    shift.data<float>()[c] = static_cast<float>(parts[1]->real_at(c) - parts[2]->real_at(c) * factor);
  }
  m.node.op = "Add";
  m.node.attributes = {};
  m.node.inputs = {emit_typed(m.graph, "Mul", {m.node.inputs[0], m.graph.add_constant(scale)}),
                   m.graph.add_constant(shift)};
  return true;
}

struct Rule {
  const char* ops;
  bool (*move)(Move&);
  bool any_input = false;  // Follows a twin of any input, not just of the first.
};

constexpr Rule kRules[] = {
    {"MaxPool/AveragePool/GlobalAveragePool/GlobalMaxPool", move_pool},
    {"Relu/LeakyRelu/Clip/Sigmoid/Tanh/HardSigmoid/HardSwish/Swish/Gelu/Mish/Elu/Selu/Celu/Softplus/Erf/Exp/Log/Sqrt/"
     "Reciprocal/Abs/Neg/Sin/Cos/Cast/Identity",
     move_unary},
    {"weft.MaxPoolGradient", move_pool_gradient, true},
    {"Add/Sub/Mul/Div/Pow/Min/Max/Sum/Mean/PRelu/Where/Greater/Less/GreaterOrEqual/LessOrEqual/And/Or/"
     "weft.WherePositive",
     move_broadcasting, true},
    {"Concat", move_concat, true},
    {"Split/Softmax/LogSoftmax", move_along_axis},
    {"Slice", move_slice},
    {"Pad", move_pad},
    {"Resize", move_resize},
    {"ReduceMean/ReduceSum/ReduceMax/ReduceMin/ReduceL2", move_reduction},
    {"Shape", move_shape},
    {"BatchNormalization", move_batch_normalization},
    {"QuantizeLinear/DequantizeLinear", move_quantization},
    {"DynamicQuantizeLinear", move_dynamic_quantization},
    {"com.microsoft.QLinearSigmoid/com.microsoft.QLinearLeakyRelu", move_unary},
    {"com.microsoft.QLinearAdd/com.microsoft.QLinearMul", move_quantized_binary, true},
};

void commit(Move& m, NodeId id, std::vector<ValueId>& twins) {
  Graph& graph = m.graph;
  const std::vector<ValueId> originals = m.node.outputs;
  const size_t moving = std::min(m.moving_outputs, originals.size());
  for (size_t i = 0; i < moving; ++i) {
    if (originals[i] != kNoId) m.node.outputs[i] = graph.add_value();
  }
  for (size_t i = 0; i < graph.node(id).inputs.size(); ++i) {
    const ValueId input = graph.node(id).inputs[i];
    if (input != kNoId && input != m.node.input(i) && twins[input] != kNoId) graph.set_unfeedable(input);
  }
  graph.replace_node(id, m.node);
  if (moving == 0) return;
  infer_node(graph, id);
  for (size_t i = 0; i < moving; ++i) {
    if (originals[i] == kNoId) continue;
    graph.add_node({.op = "Transpose",
                    .inputs = {m.node.outputs[i]},
                    .outputs = {originals[i]},
                    .attributes = Attributes().set_ints("perm", to_first(m.rank).dims())});
    // A kept value may be fed, so its readers must go on reading it.
    if (!graph.value(originals[i]).kept && type_of(graph, originals[i]).shape.rank() == m.rank)
      twins[originals[i]] = m.node.outputs[i];
  }
}

// A control dependency must not keep a Transpose alive.
void await_twins(Graph& graph, NodeId id, const std::vector<ValueId>& twins) {
  if (graph.node(id).after.empty()) return;
  Node node = graph.node(id);
  for (ValueId& value : node.after) {
    if (twins[value] != kNoId) value = twins[value];
  }
  graph.replace_node(id, std::move(node));
}

}  // namespace

void choose_layouts(Graph& graph) {
  std::vector<ValueId> twins(graph.value_limit(), kNoId);
  bool changed = false;
  for (const NodeId id : topological_order(graph)) {
    await_twins(graph, id, twins);
    const Node& node = graph.node(id);
    bool (*move)(Move&) = nullptr;
    size_t rank = 0;
    if (is_one_of(node.op, "weft.Conv/weft.ConvTranspose")) {
      move = move_convolution;
      rank = type_of(graph, node.input(1)).shape.rank();
    } else if (is_one_of(node.op, "weft.IntegerConv/QLinearConv")) {
      rank = type_of(graph, node.input(node.op == "QLinearConv" ? 3 : 1)).shape.rank();
      if (rank >= 3) move = move_integer_convolution;
    }
    const auto has_twin = [&](ValueId input) { return input != kNoId && twins[input] != kNoId; };
    const auto twinned = std::find_if(node.inputs.begin(), node.inputs.end(), has_twin);
    for (const Rule& rule : kRules) {
      if (twinned == node.inputs.end() || (!rule.any_input && twinned != node.inputs.begin()) ||
          !is_one_of(node.op, rule.ops))
        continue;
      move = rule.move;
      rank = type_of(graph, *twinned).shape.rank();
    }
    if (move == nullptr) continue;
    Move m(graph, twins, node, rank);
    if (move(m)) commit(m, id, twins);
    changed = true;
  }
  if (!changed) return;
  remove_dead_code(graph);
  remove_no_ops(graph);
  merge_common_subexpressions(graph);
}

}  // namespace weft
