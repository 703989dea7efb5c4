// The operators that onnxruntime's quantiser puts between integer products. Each dequantises its inputs, runs the
// float operator that its name ends with, and quantises the result.
#include <algorithm>

#include "ops/invoke.h"
#include "ops/quantized/quants.h"
#include "ops/window.h"

namespace weft {
namespace {

constexpr std::string_view kPrefix = "com.microsoft.QLinear";

// Each operand is three inputs: quantised values, scale and zero point. The result's scale and zero point are two more.
struct Layout {
  const OpDef& inner;
  size_t plain;  // Inputs before the operands that are passed on as they are.
  size_t first, count;
  size_t result;
};

Layout layout_of(const OpContext& ctx, size_t inputs) {
  const std::string_view name = std::string_view(ctx.op().name).substr(kPrefix.size());
  const OpDef& inner = require_op(name);
  if (name == "Concat") return {inner, 0, 2, ceil_div<size_t>(inputs - 2, 3), 0};
  const size_t plain = name == "Where" ? 1 : 0;
  const size_t count = ctx.op().inputs.max / 3 - plain;
  return {inner, plain, plain, count, plain + 3 * count};
}

Attributes inner_attributes(const OpContext& ctx) {
  Attributes attributes = ctx.attributes();
  attributes.erase("channels_last");
  attributes.erase("opset");
  return attributes;
}

bool is_channels_last(const OpContext& ctx) { return ctx.attributes().get_int("channels_last", 0) != 0; }

Shape move_channels(const Shape& shape, bool to_last) {
  if (shape.rank() < 2) return shape;
  return image_shape(shape[0], channel_dim(shape, !to_last), spatial_dims(shape, !to_last), to_last);
}

void infer_qlinear(InferContext& ctx) {
  const Layout layout = layout_of(ctx, ctx.input_count());
  const DType dtype = ctx.dtype(layout.first);
  const auto require_parameters = [&](size_t scale) {
    if (!ctx.has_input(scale)) reject("input {} is missing", scale);
    ctx.require_type(scale, types(DType::kFloat32));
    ctx.require_type(scale + 1, dtype == DType::kUnknown ? kByteQuantTypes : types(dtype));
    ctx.require_scalar(scale);
    ctx.require_scalar(scale + 1);
  };
  if (is_channels_last(ctx)) ctx.require_rank(0, 3, kMaxRank);
  std::vector<Operand> operands;
  if (layout.plain > 0) operands.push_back({true, ctx.input(0)});
  for (size_t i = layout.first; i < layout.first + 3 * layout.count; i += 3) {
    ctx.require_type(i, kByteQuantTypes);
    require_parameters(i + 1);
    const Shape shape = is_channels_last(ctx) ? move_channels(ctx.shape(i), false) : ctx.shape(i);
    operands.push_back({ctx.has_input(i), ValueType::tensor(DType::kFloat32, shape)});
  }
  require_parameters(layout.result);
  ValueType result;
  infer_op(layout.inner, inner_attributes(ctx), operands, {&result, 1});
  ctx.set_output(0, dtype, is_channels_last(ctx) ? move_channels(result.shape, true) : result.shape);
}

void run_qlinear(RunContext& ctx) {
  const Layout layout = layout_of(ctx, ctx.input_count());
  const auto optional = [&](size_t input) { return ctx.has_input(input) ? ctx.input(input) : Tensor(); };
  std::vector<Value> operands;
  if (layout.plain > 0) operands.emplace_back(ctx.input(0));
  for (size_t i = layout.first; i < layout.first + 3 * layout.count; i += 3) {
    const Tensor quants = is_channels_last(ctx) ? to_channels_first(ctx.input(i)) : ctx.input(i);
    operands.emplace_back(ctx.apply("DequantizeLinear", {quants, ctx.input(i + 1), optional(i + 2)}));
  }
  Attributes attributes = inner_attributes(ctx);
  if (ctx.attributes().get_int("opset", 13) < 13) {
    // Until opset 13, Softmax took all the axes from `axis` on together.
    Tensor& x = operands[0].tensor();
    const size_t axis = resolve_axis(ctx.attr_int("axis"), x.rank());
    x = x.view({x.shape().product(0, axis), x.shape().product(axis)});
    attributes.set_int("axis", 1);
  }
  Value result;
  RunState state;
  Invoker().invoke(layout.inner, attributes, operands, {&result, 1}, nullptr, state);
  const ValueType& type = ctx.output_type(0);
  const Tensor quants =
      ctx.apply("QuantizeLinear", {result.tensor(), ctx.input(layout.result), optional(layout.result + 1)},
                Attributes().set_int("output_dtype", static_cast<int64_t>(type.dtype)));
  ctx.set_output(0, is_channels_last(ctx) ? to_channels_last(quants) : quants.view(type.shape));
}

constexpr OpDef qlinear_op(const char* name, Arity inputs, const char* attributes = "",
                           ChannelsLast channels_last = ChannelsLast::kNone) {
  return {.name = name,
          .infer = infer_qlinear,
          .run = run_qlinear,
          .inputs = inputs,
          .attributes = attributes,
          .channels_last = channels_last};
}

constexpr OpDef qlinear_pool(const char* name, const char* attributes) {
  OpDef op = qlinear_op(name, {2, 5}, attributes);
  op.work = Work::kDense;
  return op;
}

// Zero points may be omitted, so `infer` checks for the inputs that follow the first of them.
constexpr OpDef kOps[] = {
    qlinear_op("com.microsoft.QLinearAdd", {2, 8}, "", ChannelsLast::kQuantizedBinary),
    qlinear_op("com.microsoft.QLinearMul", {2, 8}, "", ChannelsLast::kQuantizedBinary),
    qlinear_op("com.microsoft.QLinearSigmoid", {2, 5}, "", ChannelsLast::kFirstInput),
    qlinear_op("com.microsoft.QLinearLeakyRelu", {2, 5}, "alpha=0.01", ChannelsLast::kFirstInput),
    qlinear_op("com.microsoft.QLinearSoftmax", {2, 5}, "axis=-1 opset"),
    qlinear_pool("com.microsoft.QLinearGlobalAveragePool", "channels_last=0"),
    qlinear_pool("com.microsoft.QLinearAveragePool",
                 "auto_pad=NOTSET ceil_mode=0 channels_last=0 count_include_pad=0 kernel_shape pads strides"),
    qlinear_op("com.microsoft.QLinearConcat", {5, kVariadic}, "axis"),
    qlinear_op("com.microsoft.QLinearWhere", {9}),
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
