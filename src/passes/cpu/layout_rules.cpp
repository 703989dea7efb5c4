// The rewrite for each way in which an operator can run channels-last.
#include <algorithm>
#include <cmath>

#include "ops/quantized/integer_product.h"
#include "passes/cpu/layout_move.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

bool move_convolution(Move& m) {
  m.rank = type_of(m.graph, m.node.input(1)).shape.rank();
  m.node.attributes.set_int("channels_last", 1);
  if (m.node.op == "weft.Conv" && !m.graph.value(m.node.input(1)).kept) m.node.attributes.set_int("winograd", 1);
  return m.move_input(0) && m.move_input(3);
}

// Its scales, zero points and bias go by filter, in any shape.
bool move_integer_convolution(Move& m) {
  m.rank = type_of(m.graph, m.node.input(m.node.op == "QLinearConv" ? 3 : 1)).shape.rank();
  if (m.rank < 3) return false;
  if (m.node.op == "QLinearConv") m.node.op = "com.microsoft.QLinearConv";
  m.node.attributes.set_int("channels_last", 1);
  return m.move_input(0) && m.move_input(kFusedRoles.residual);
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

bool move_first_input(Move& m) { return m.move_input(0); }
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

// A LayerNormalization over all the spatial axes, with one scale and one bias, treats each channel on its own.
bool as_instance_normalization(Move& m, Dim channels) {
  const int64_t axis = int_attribute(m.node, "axis");
  const std::optional<double> scale = scalar_of(m.graph, m.node.input(1));
  const std::optional<double> bias = m.node.input(2) == kNoId ? -0.0 : scalar_of(m.graph, m.node.input(2));
  if ((axis != 2 && axis != 2 - static_cast<int64_t>(m.rank)) || m.node.outputs.size() != 1 || !scale || !bias)
    return false;
  if (channels <= 0 || channels > static_cast<Dim>(kSmallCount)) return false;
  const auto per_channel = [&](double value) {
    Tensor values(DType::kFloat32, {channels});
    std::fill_n(values.data<float>(), values.count(), static_cast<float>(value));
    return m.graph.add_constant(values);
  };
  m.node.op = "InstanceNormalization";
  m.node.inputs = {m.node.inputs[0], per_channel(*scale), per_channel(*bias)};
  m.node.attributes.erase("axis");
  return true;
}

// All three are a GroupNormalization.
bool move_group_normalization(Move& m) {
  const ValueType x = type_of(m.graph, m.node.input(0));
  if (m.node.op == "LayerNormalization" && !as_instance_normalization(m, x.shape.dim(1))) return false;
  if (m.node.op == "InstanceNormalization") m.node.attributes.set_int("num_groups", x.shape.dim(1));
  m.node.op = "weft.GroupNormalization";
  return x.dtype == DType::kFloat32 && x.shape.dim(1) > 0 && m.move_input(0);
}

bool move_by_attribute(Move& m) {
  m.node.attributes.set_int("channels_last", 1);
  return m.move_input(0);
}

// One that only regroups the pixels, as between an image and a sequence of patches.
bool move_reshape(Move& m) {
  const Shape from = type_of(m.graph, m.node.input(0)).shape;
  const Shape to = type_of(m.graph, m.node.output()).shape;
  if (to.rank() < 3 || !dims_equal(from[0], to[0]) || dims_conflict(from[1], to[1]) || !m.move_input(0)) return false;
  m.rank = to.rank();
  // Only the run can tell whether a target such as [n, -1, h, w] keeps the channels.
  if (from[1] <= 0 || from[1] != to[1]) {
    m.node.op = "weft.ReshapeImage";
    return true;
  }
  // A 0 in the target still copies the right size, except for that of the channels.
  const Shape others = to_last(m.rank).slice(0, m.rank - 1);
  const ValueId sizes = emit_typed(m.graph, "Gather", {m.node.inputs[1], add_ints(m.graph, others.dims())});
  m.node.inputs[1] =
      emit_typed(m.graph, "Concat", {sizes, add_ints(m.graph, Shape{to[1]}.dims())}, Attributes().set_int("axis", 0));
  return true;
}

}  // namespace

std::optional<LayoutRule> find_layout_rule(const OpDef& op) {
  using enum LayoutRule::Follows;
  if (has_trait(op, kElementwise)) return LayoutRule{move_broadcasting, kAnyInput};
  switch (op.channels_last) {
    case ChannelsLast::kNone: break;
    case ChannelsLast::kFirstInput: return LayoutRule{move_first_input};
    case ChannelsLast::kAlongAxis: return LayoutRule{move_along_axis};
    case ChannelsLast::kJoinsAlongAxis: return LayoutRule{move_concat, kAnyInput};
    case ChannelsLast::kReduction: return LayoutRule{move_reduction};
    case ChannelsLast::kByAttribute: return LayoutRule{move_by_attribute};
    case ChannelsLast::kPool: return LayoutRule{move_pool};
    case ChannelsLast::kPoolGradient: return LayoutRule{move_pool_gradient, kAnyInput};
    case ChannelsLast::kConvolution: return LayoutRule{move_convolution, kNothing};
    case ChannelsLast::kIntegerConvolution: return LayoutRule{move_integer_convolution, kNothing};
    case ChannelsLast::kQuantization: return LayoutRule{move_quantization};
    case ChannelsLast::kDynamicQuantization: return LayoutRule{move_dynamic_quantization};
    case ChannelsLast::kQuantizedBinary: return LayoutRule{move_quantized_binary, kAnyInput};
    case ChannelsLast::kBatchNormalization: return LayoutRule{move_batch_normalization};
    case ChannelsLast::kGroupNormalization: return LayoutRule{move_group_normalization};
    case ChannelsLast::kPad: return LayoutRule{move_pad};
    case ChannelsLast::kReshape: return LayoutRule{move_reshape};
    case ChannelsLast::kResize: return LayoutRule{move_resize};
    case ChannelsLast::kShape: return LayoutRule{move_shape};
    case ChannelsLast::kSlice: return LayoutRule{move_slice};
  }
  return std::nullopt;
}

}  // namespace weft
