// The operators that onnxruntime's quantiser puts between integer products. Each dequantises its inputs, runs the
// float operator that its name ends with, and quantises the result.
#include "ops/quantized/qlinear.h"

#include <algorithm>

#include "ops/elementwise/elementwise.h"
#include "ops/expr/idioms.h"
#include "ops/fused_activation.h"
#include "ops/invoke.h"
#include "ops/quantized/quants.h"
#include "ops/window.h"

namespace weft {

QLinearLayout qlinear_layout(const OpDef& op, size_t input_count) {
  constexpr std::string_view kPrefix = "QLinear";
  const std::string_view qualified = op.name;
  const std::string_view name = qualified.substr(qualified.find(kPrefix) + kPrefix.size());
  const OpDef& inner = require_op(name);
  if (name == "Concat") return {inner, 0, 2, ceil_div<size_t>(input_count - 2, 3), 0};
  const size_t plain = name == "Where" ? 1 : 0;
  const size_t count = op.inputs.max / 3 - plain;
  return {inner, plain, plain, count, plain + 3 * count};
}

namespace {

// Those of its attributes that the float operator takes.
Attributes inner_attributes(Attributes attributes) {
  for (const char* name : {"channels_last", "opset", "activation", "activation_alpha", "activation_beta"})
    attributes.erase(name);
  return attributes;
}

bool is_channels_last(const OpContext& ctx) { return ctx.attributes().get_int("channels_last", 0) != 0; }

Shape move_channels(const Shape& shape, bool to_last) {
  if (shape.rank() < 2) return shape;
  return image_shape(shape[0], channel_dim(shape, !to_last), spatial_dims(shape, !to_last), to_last);
}

void infer_qlinear(InferContext& ctx) {
  const QLinearLayout layout = qlinear_layout(ctx.op(), ctx.input_count());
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
    ctx.require_type(i, dtype == DType::kUnknown ? kByteQuantTypes : kByteQuantTypes & types(dtype));
    require_parameters(i + 1);
    const Shape shape = is_channels_last(ctx) ? move_channels(ctx.shape(i), false) : ctx.shape(i);
    operands.push_back({ctx.has_input(i), ValueType::tensor(DType::kFloat32, shape)});
  }
  require_parameters(layout.result);
  ValueType result;
  infer_op(layout.inner, inner_attributes(ctx.attributes()), operands, {&result, 1});
  ctx.set_output(0, dtype, is_channels_last(ctx) ? move_channels(result.shape, true) : result.shape);
}

void expand_qlinear(expr::Expansion& e) {
  using namespace expr;
  const QLinearLayout layout = qlinear_layout(e.op_context().op(), e.input_count());
  const DType dtype = e.input(layout.first).dtype();
  if (dtype == DType::kUnknown) e.refuse("an input of unknown type");
  const bool channels_last = is_channels_last(e.op_context());
  Vars operands;
  if (layout.plain > 0) operands.push_back(e.input(0));
  for (size_t i = layout.first; i < layout.first + 3 * layout.count; i += 3) {
    const Var quants = channels_last ? move_axis(e.input(i), -1, 1) : e.input(i);
    operands.push_back(op("DequantizeLinear", quants, e.input(i + 1), e.input(i + 2)));
  }
  Var reals;
  if (e.node().attributes.get_int("opset", 13) < 13) {
    // Until opset 13, Softmax took all the axes from `axis` on together.
    reals = reshape_like(op("Softmax", op("Flatten", {operands[0]}, {{"axis", e.int_attr("axis")}})), operands[0]);
  } else {
    reals = e.main_op(layout.inner.name, operands)[0];
  }
  const Var quants =
      op("QuantizeLinear", {reals, e.input(layout.result), e.input(layout.result + 1)}, {{"output_dtype", dtype}});
  e.set(0, channels_last ? move_axis(quants, 1, -1) : quants);
}

struct Arithmetic {
  kernels::RunLoop* loop;
  kernels::Activation activation;
  DType dtype;
  float scales[3] = {}, zeros[3] = {};  // Of the two operands and the result.
};

// The kernels of the separate operators, on pieces so short that their floats stay in the nearest cache.
void arithmetic_loop(const kernels::Run& run) {
  constexpr size_t kPiece = 512;
  const auto& arithmetic = *static_cast<const Arithmetic*>(run.parameters);
  const auto affine = [&](size_t i) { return kernels::Affine{&arithmetic.scales[i], &arithmetic.zeros[i]}; };
  const kernels::QuantRange range = quant_range(arithmetic.dtype);
  float operands[2][kPiece];
  float reals[kPiece];
  for (size_t done = 0; done < run.count; done += kPiece) {
    const size_t count = std::min(kPiece, run.count - done);
    for (size_t i = 0; i < 2; ++i) {
      kernels::dequantize(run.input<uint8_t>(i) + done * run.step(i), range.low < 0, operands[i],
                          run.step(i) == 0 ? 1 : count, affine(i));
    }
    arithmetic.loop({.inputs = {operands[0], operands[1]}, .repeated = run.repeated, .output = reals, .count = count});
    if (arithmetic.activation.kind != kernels::Activation::Kind::kNone)
      kernels::activate(arithmetic.activation, reals, reals, count);
    kernels::quantize(reals, static_cast<uint8_t*>(run.output) + done, count, affine(2), range);
  }
}

void run_arithmetic(RunContext& ctx) {
  Arithmetic arithmetic = {.loop = binary_kernel(qlinear_layout(ctx.op(), ctx.input_count()).inner.name),
                           .activation = fused_activation(ctx.attributes()),
                           .dtype = ctx.output_type(0).dtype};
  constexpr size_t kScaleInputs[] = {1, 4, 6};
  for (size_t i = 0; i < 3; ++i) {
    const size_t scale = kScaleInputs[i];
    arithmetic.scales[i] = *ctx.input(scale).data<float>();
    if (ctx.has_input(scale + 1)) arithmetic.zeros[i] = static_cast<float>(ctx.input(scale + 1).int_at(0));
  }
  const Tensor* const operands[] = {&ctx.input(0), &ctx.input(3)};
  map_tensors(arithmetic_loop, operands, ctx.output(0), 4, &arithmetic);
}

constexpr OpDef qlinear_op(const char* name, Arity inputs, const char* attributes = "",
                           ChannelsLast channels_last = ChannelsLast::kNone) {
  return {.name = name,
          .infer = infer_qlinear,
          .inputs = inputs,
          .attributes = attributes,
          .channels_last = channels_last,
          .expand = expand_qlinear};
}

constexpr OpDef qlinear_arithmetic(const char* name, const char* attributes = "") {
  OpDef op = qlinear_op(name, {2, 8}, attributes, ChannelsLast::kQuantizedBinary);
  op.run = run_arithmetic;
  return op;
}

// The expansion has no activation.
constexpr OpDef fused_arithmetic(const char* name) {
  OpDef op = qlinear_arithmetic(name, WEFT_ACTIVATION_ATTRIBUTES);
  op.expand = nullptr;
  return op;
}

constexpr OpDef qlinear_pool(const char* name, const char* attributes) {
  OpDef op = qlinear_op(name, {2, 5}, attributes);
  op.work = Work::kDense;
  return op;
}

// Zero points may be omitted, so `infer` checks for the inputs that follow the first of them.
constexpr OpDef kOps[] = {
    qlinear_arithmetic("com.microsoft.QLinearAdd"),
    qlinear_arithmetic("com.microsoft.QLinearMul"),
    fused_arithmetic("weft.QLinearAdd"),
    fused_arithmetic("weft.QLinearMul"),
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
