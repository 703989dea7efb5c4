#include "ops/quantized/integer_product.h"

#include "ops/fused_activation.h"

namespace weft {

DType check_roles(const InferContext& ctx, const Roles& roles) {
  const auto require_quants = [&](size_t quants, size_t zero) {
    ctx.require_type(quants, kByteQuantTypes);
    ctx.require_type(zero, ctx.dtype(quants) == DType::kUnknown ? kByteQuantTypes : types(ctx.dtype(quants)));
  };
  if (roles.quantizes_a) {
    ctx.require_type(0, types(DType::kFloat32));
  } else {
    require_quants(0, roles.a_zero);
  }
  require_quants(roles.b, roles.b_zero);
  ctx.require_type(roles.y_zero, kByteQuantTypes);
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
    output.kind = Kind::kQuants;
    (roles.requantizes ? output.divisor : output.quant_scale) = *ctx.input(roles.y_scale).data<float>();
    if (ctx.has_input(roles.y_zero)) output.quant_zero = static_cast<float>(ctx.input(roles.y_zero).int_at(0));
    output.range = quant_range(y.dtype());
  }
  return output;
}

Tensor grid_offsets(const Shape& sizes, const Shape& steps, const Shape& strides) {
  Tensor offsets(DType::kUint32, sizes);
  auto* data = offsets.data<uint32_t>();
  if (offsets.count() > 0) data[0] = 0;
  size_t done = 1;
  for (size_t axis = sizes.rank(); axis-- > 0 && offsets.count() > 0; done *= static_cast<size_t>(sizes[axis])) {
    const uint32_t stride = static_cast<uint32_t>(steps[axis]) * static_cast<uint32_t>(strides[axis]);
    for (size_t i = done, end = done * static_cast<size_t>(sizes[axis]); i < end; ++i)
      data[i] = data[i - done] + stride;
  }
  return offsets;
}

}  // namespace weft
