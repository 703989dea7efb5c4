#include "ops/quantized/integer_product.h"

#include "ops/elementwise/elementwise.h"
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
  ctx.require_type(roles.integer_bias, types(DType::kInt32));
  for (const size_t real : {roles.bias, roles.factor, roles.shift, roles.residual}) ctx.require_type(real, kRealTypes);
  ctx.require_scalar(roles.y_scale);
  ctx.require_scalar(roles.y_zero);
  if (ctx.has_input(roles.y_scale)) return ctx.has_input(roles.y_zero) ? ctx.dtype(roles.y_zero) : DType::kUint8;
  return ctx.has_input(roles.b_scale) ? ctx.dtype(roles.b_scale) : DType::kInt32;
}

Shape result_shape(const InferContext& ctx, const Roles& roles, const Shape& product) {
  return ctx.has_input(roles.residual) ? broadcast_shapes(product, ctx.shape(roles.residual)) : product;
}

Tensor integer_result(RunContext& ctx, const Roles& roles, const Shape& product,
                      FunctionRef<void(const kernels::IntegerOutput&)> multiply) {
  using Kind = kernels::IntegerOutput::Kind;
  Tensor y(ctx.output_type(0).dtype, product);
  kernels::IntegerOutput output = {.data = y.data(), .activation = fused_activation(ctx.attributes())};
  if (y.dtype() == DType::kFloat32) {
    output.kind = Kind::kFloat;
  } else if (y.dtype() != DType::kInt32) {
    output.kind = Kind::kQuants;
    (roles.requantizes ? output.divisor : output.quant_scale) = *ctx.input(roles.y_scale).data<float>();
    if (ctx.has_input(roles.y_zero)) output.quant_zero = static_cast<float>(ctx.input(roles.y_zero).int_at(0));
    output.range = quant_range(y.dtype());
  }
  if (!ctx.has_input(roles.residual) || ctx.input(roles.residual).shape() == product) {
    output.residual = ctx.optional_data<float>(roles.residual);
    multiply(output);
    return y;
  }
  // The residual is broadcast, so it and the activation come afterwards.
  const kernels::Activation activation = std::exchange(output.activation, {});
  multiply(output);
  y = ctx.apply("Add", {y, ctx.input(roles.residual)});
  map_floats({.activation = activation}, y, y);
  return y;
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
