#include "ops/normalization/statistics.h"

#include "ops/invoke.h"

namespace weft {

Statistics statistics_over(RunContext& ctx, const Tensor& x, std::span<const int64_t> axes, bool about_zero) {
  const Tensor list = Tensor::from_ints(axes);
  Statistics result;
  if (!about_zero) result.mean = ctx.apply("ReduceMean", {x, list});
  result.deviations = about_zero ? x : ctx.apply("Sub", {x, result.mean});
  result.variance = ctx.apply("ReduceMean", {ctx.apply("Mul", {result.deviations, result.deviations}), list});
  return result;
}

Tensor inverse_deviation(RunContext& ctx, const Tensor& variance) {
  const Tensor epsilon = Tensor::scalar(variance.dtype(), ctx.attr_float("epsilon"));
  return ctx.apply("Reciprocal", {ctx.apply("Sqrt", {ctx.apply("Add", {variance, epsilon})})});
}

Tensor rescale(RunContext& ctx, const Tensor& deviations, const Tensor& factor, const Tensor& scale,
               const Tensor& bias) {
  const DType dtype = deviations.dtype();
  const Tensor scaled = ctx.apply("Mul", {ctx.apply("Mul", {deviations, factor}), convert_fast(scale, dtype)});
  return bias ? ctx.apply("Add", {scaled, convert_fast(bias, dtype)}) : scaled;
}

}  // namespace weft
