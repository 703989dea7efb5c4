#include <limits>

#include "kernels/elementwise/binary.h"
#include "ops/elementwise/elementwise.h"
#include "ops/invoke.h"

// Operators that make or use masks, other than the binary ones.
namespace weft {
namespace {

void infer_where(InferContext& ctx) {
  ctx.require_type(0, types(DType::kBool));
  ctx.set_output(0, ctx.require_same_type(1, 3, kAllTypes), broadcast_inputs(ctx));
}

void run_where(RunContext& ctx) {
  Tensor& y = ctx.output(0);
  const Tensor* const inputs[] = {&ctx.input(0), &ctx.input(1), &ctx.input(2)};
  map_tensors(kernels::select_loop(width_of(y.dtype())), inputs, y, 2);
}

void infer_not(InferContext& ctx) {
  ctx.require_type(0, types(DType::kBool));
  ctx.set_output(0, DType::kBool, ctx.shape(0));
}

void invert(const Tensor& x, Tensor& y) { map_tensors(kernels::xor_bools, x, Tensor::scalar(DType::kBool, 1), y); }

void infer_float_test(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes | kTinyFloatTypes);
  ctx.set_output(0, DType::kBool, ctx.shape(0));
}

Tensor comparable(const Tensor& x) { return x.dtype() == DType::kFloat64 ? x : convert_fast(x, DType::kFloat32); }

void run_is_nan(RunContext& ctx) {
  const Tensor x = comparable(ctx.input(0));
  invert(ctx.apply("Equal", {x, x}), ctx.output(0));
}

void run_is_inf(RunContext& ctx) {
  Tensor x = comparable(ctx.input(0));
  const bool positive = ctx.attr_flag("detect_positive"), negative = ctx.attr_flag("detect_negative");
  if (positive && negative) x = ctx.apply("Abs", {x});
  using Limits = std::numeric_limits<double>;
  const double wanted = positive ? Limits::infinity() : negative ? -Limits::infinity() : Limits::quiet_NaN();
  ctx.set_output(0, ctx.apply("Equal", {x, Tensor::scalar(x.dtype(), wanted)}));
}

constexpr OpDef kOps[] = {
    {.name = "Where",
     .infer = infer_where,
     .run = run_where,
     .inputs = {3},
     .traits = kElementwise | kMovesData,
     .in_place = 0b110,
     .input_types = {.boolean = {0}},
     .symbolic_inputs = {1, 2}},
    {.name = "Not",
     .infer = infer_not,
     .run = [](RunContext& ctx) { invert(ctx.input(0), ctx.output(0)); },
     .traits = kElementwise,
     .in_place = 1,
     .input_types = {.boolean = {0}}},
    {.name = "IsNaN", .infer = infer_float_test, .run = run_is_nan, .traits = kElementwise},
    {.name = "IsInf",
     .infer = infer_float_test,
     .run = run_is_inf,
     .attributes = "detect_negative=1 detect_positive=1",
     .traits = kElementwise | kReadsEncoding},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
