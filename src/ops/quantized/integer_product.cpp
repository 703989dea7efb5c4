#include "ops/quantized/integer_product.h"

#include "ops/fused_activation.h"

namespace weft {

DType check_roles(const InferContext& ctx, const Roles& roles) {
  const auto require_levels = [&](size_t levels, size_t zero) {
    ctx.require_type(levels, kByteLevelTypes);
    ctx.require_type(zero, ctx.dtype(levels) == DType::kUnknown ? kByteLevelTypes : types(ctx.dtype(levels)));
  };
  if (roles.quantizes_a) {
    ctx.require_type(0, types(DType::kFloat32));
  } else {
    require_levels(0, roles.a_zero);
  }
  require_levels(roles.b, roles.b_zero);
  ctx.require_type(roles.y_zero, kByteLevelTypes);
  for (const size_t scale : {roles.a_scale, roles.b_scale, roles.y_scale}) ctx.require_type(scale, kRealTypes);
  ctx.require_type(roles.bias, roles.requantizes ? types(DType::kInt32) : kRealTypes);
  ctx.require_scalar(roles.y_scale);
  ctx.require_scalar(roles.y_zero);
  if (ctx.has_input(roles.y_scale)) return ctx.has_input(roles.y_zero) ? ctx.dtype(roles.y_zero) : DType::kUint8;
  return ctx.has_input(roles.b_scale) ? ctx.dtype(roles.b_scale) : DType::kInt32;
}

kernels::IntegerOutput integer_output(const RunContext& ctx, const Roles& roles, Tensor& y) {
  using Kind = kernels::IntegerOutput::Kind;
  kernels::IntegerOutput output = {.data = y.data(), .activation = fused_activation(ctx.attributes())};
  if (y.dtype() == DType::kFloat32) {
    output.kind = Kind::kFloat;
  } else if (y.dtype() != DType::kInt32) {
    output.kind = Kind::kLevels;
    (roles.requantizes ? output.divisor : output.level_scale) = *ctx.input(roles.y_scale).data<float>();
    if (ctx.has_input(roles.y_zero)) output.level_zero = static_cast<float>(ctx.input(roles.y_zero).int_at(0));
    output.range = level_range(y.dtype());
  }
  return output;
}

}  // namespace weft
