// A depthwise convolution over time that carries the last inputs from one call to the next.
#include "ops/context.h"

namespace weft {
namespace {

enum Input : uint8_t { kX, kWeight, kBias, kPast };

bool has_swish(const OpContext& ctx) { return ctx.attr_choice("activation", "none silu swish") != 0; }

void infer_causal_conv(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(0, ctx.input_count(), kFloatTypes);
  has_swish(ctx);
  ctx.require_rank(kX, 3);
  const Shape& x = ctx.shape(kX);
  const Dim taps = ctx.shape(kWeight).dim(2);
  if (taps == 0) reject("the kernel is empty");
  const Shape state{x.dim(0), x.dim(1), add_dims(taps, -1)};
  ctx.require_shape(kWeight, {x.dim(1), 1, taps});
  ctx.require_shape(kBias, {x.dim(1)});
  ctx.require_shape(kPast, state);
  ctx.set_output(0, dtype, {x.dim(0), x.dim(1), x.dim(2)});
  ctx.set_output(1, dtype, state);
}

void run_causal_conv(RunContext& ctx) {
  const Tensor &x = ctx.input(kX), &weight = ctx.input(kWeight);
  const Shape& shape = x.shape();
  const Tensor past =
      ctx.has_input(kPast) ? ctx.input(kPast) : Tensor::zeros(x.dtype(), {shape[0], shape[1], weight.shape()[2] - 1});
  const Tensor joined = ctx.apply("Concat", {past, x}, Attributes().set_int("axis", 2));
  const auto list = [](int64_t value) { return Tensor::from_ints({&value, 1}); };
  ctx.set_output(1, ctx.apply("Slice", {joined, list(shape[2]), list(joined.shape()[2]), list(2)}));
  if (x.count() == 0) return ctx.set_output(0, x);
  const Tensor y = ctx.apply("Conv", {joined, weight, ctx.has_input(kBias) ? ctx.input(kBias) : Tensor()},
                             Attributes().set_int("group", shape[1]));
  ctx.set_output(0, has_swish(ctx) ? ctx.apply("Swish", {y}) : y);
}

constexpr OpDef kOps[] = {
    {.name = "CausalConvWithState",
     .infer = infer_causal_conv,
     .run = run_causal_conv,
     .inputs = {2, 4},
     .outputs = {1, 2},
     .attributes = "activation=none",
     .widen = kWidenHalves},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
