// A depthwise convolution over time that carries the last inputs from one call to the next. onnxruntime's form adds a
// dilation, and a layout of [batch, time, channels...] in place of [batch, channels, time].
#include "ops/context.h"
#include "ops/expr/idioms.h"

namespace weft {
namespace {

using namespace expr;

enum Input : uint8_t { kX, kWeight, kBias, kPast };

struct Options {
  explicit Options(const OpContext& ctx)
      : has_swish(ctx.attr_choice("activation", "none silu swish") != 0),
        channels_last(ctx.attributes().get_int("channels_last", 0) != 0),
        dilation(ctx.attributes().get_int("dilation", 1)) {
    if (dilation < 1 || dilation > INT32_MAX) reject("dilation is {}: expected 1 or more", dilation);
    if (ctx.attributes().get_int("ndim", 1) != 1)
      fail(ErrorCode::kUnsupported, "an ndim other than 1 is not supported");
    if (ctx.attributes().get_int("state_window", 0) != 0)
      fail(ErrorCode::kUnsupported, "state_window is not supported");
  }
  // How many earlier inputs an output reads back to.
  Dim reach(Dim taps) const { return mul_dims(add_dims(taps, -1), dilation); }

  bool has_swish, channels_last;
  int64_t dilation;
};

void infer_causal_conv(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(0, ctx.input_count(), kFloatTypes);
  const Options options(ctx);
  ctx.require_rank(kX, 3, options.channels_last ? kMaxRank : 3);
  Shape x = ctx.shape(kX);
  if (!x.has_rank() && !options.channels_last) x = Shape::filled(3, kUnknownDim);
  const Dim channels = !x.has_rank() ? kUnknownDim : options.channels_last ? x.product(2) : x[1];
  const Dim taps = ctx.shape(kWeight).dim(2);
  if (taps == 0) reject("the kernel is empty");
  ctx.require_shape(kWeight, {channels, 1, taps});
  ctx.require_shape(kBias, {channels});
  Shape state = x;
  if (state.has_rank()) {
    state[options.channels_last ? 1 : 2] = options.reach(taps);
    ctx.require_shape(kPast, state);
  }
  ctx.set_output(0, dtype, x);
  ctx.set_output(1, dtype, state);
}

// Decoders call this in every layer for every token, so it has a `run`, which also covers an input with no channels.
void run_causal_conv(RunContext& ctx) {
  const Options options(ctx);
  const auto swap_axes = [&](const Tensor& tensor) {
    return ctx.apply("Transpose", {tensor}, Attributes().set_ints("perm", {0, 2, 1}));
  };
  const auto channels_first = [&](const Tensor& given) {
    const Shape& shape = given.shape();
    return options.channels_last ? swap_axes(given.view({shape[0], shape[1], shape.product(2)})) : given;
  };
  const auto set_output = [&](size_t index, const Tensor& result) {
    if (index >= ctx.output_count()) return;
    ctx.set_output(index, options.channels_last ? swap_axes(result).view(ctx.output_type(index).shape) : result);
  };

  const Tensor x = channels_first(ctx.input(kX));
  const Tensor& weight = ctx.input(kWeight);
  const Shape& shape = x.shape();
  const Tensor past = ctx.has_input(kPast)
                          ? channels_first(ctx.input(kPast))
                          : Tensor::zeros(x.dtype(), {shape[0], shape[1], options.reach(weight.shape()[2])});
  const Tensor joined = ctx.apply("Concat", {past, x}, Attributes().set_int("axis", 2));
  const auto list = [](int64_t value) { return Tensor::from_ints({&value, 1}); };
  set_output(1, ctx.apply("Slice", {joined, list(shape[2]), list(joined.shape()[2]), list(2)}));
  if (x.count() == 0) return set_output(0, x);
  const Tensor y = ctx.apply("Conv", {joined, weight, ctx.has_input(kBias) ? ctx.input(kBias) : Tensor()},
                             Attributes().set_int("group", shape[1]).set_ints("dilations", {options.dilation}));
  set_output(0, options.has_swish ? ctx.apply("Swish", {y}) : y);
}

void expand_causal_conv(Expansion& e) {
  const Options options(e.op_context());
  const auto channels_first = [&](Var given) {
    if (!options.channels_last) return given;
    return transposed(reshape(given, {shape_of(given, 0, 2), op("ReduceProd", shape_of(given, 2))}));
  };
  const auto as_given = [&](Var result) {
    if (!options.channels_last) return result;
    return reshape(transposed(result), {size_of(result, 0), size_of(result, 2), shape_of(e.input(), 2)});
  };
  const Var x = channels_first(e.input()), filters = e.input(kWeight);
  const Dim channels = merge_dims(x.dims().dim(1), filters.dims().dim(0));
  if (!is_known(channels)) e.refuse("an unknown number of channels");
  if (channels == 0) e.refuse("an input with no channels");
  const Var reach = (size_of(filters, 2) - 1) * ints({options.dilation});
  const Var past = e.input(kPast) ? channels_first(e.input(kPast)) : filled(concat({shape_of(x, 0, 2), reach}), x, 0);
  const Var joined = concat({past, x}, 2);
  const Var y = op("Conv", {joined, filters, e.input(kBias)},
                   {{"group", channels}, {"dilations", std::span(&options.dilation, 1)}});
  e.set(0, as_given(options.has_swish ? op("Swish", y) : y));
  e.set(1, as_given(slice(joined, 2, size_of(x, 2))));
}

constexpr OpDef kOps[] = {
    {.name = "CausalConvWithState",
     .infer = infer_causal_conv,
     .run = run_causal_conv,
     .inputs = {2, 4},
     .outputs = {1, 2},
     .attributes = "activation=none",
     .widen = kWidenHalves,
     .traits = kGivesAllOutputs,
     .work = Work::kConvolution,
     .expand = expand_causal_conv},
    {.name = "com.microsoft.CausalConvWithState",
     .infer = infer_causal_conv,
     .run = run_causal_conv,
     .inputs = {2, 4},
     .outputs = {1, 2},
     .attributes = "activation=none channels_last=0 dilation=1 ndim=1 state_window=0",
     .widen = kWidenHalves,
     .traits = kGivesAllOutputs,
     .work = Work::kConvolution,
     .expand = expand_causal_conv},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
