// A depthwise convolution over time that carries the last inputs from one call to the next. onnxruntime's form adds a
// dilation, and a layout of [batch, time, channels...] in place of [batch, channels, time].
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

void expand_causal_conv(Expansion& e) {
  const Options options(e.op_context());
  const auto channels_first = [&](Var input) {
    const Var given = widen(input);
    if (!options.channels_last) return given;
    return transposed(reshape(given, {shape_of(given, 0, 2), op("ReduceProd", shape_of(given, 2))}));
  };
  const auto as_given = [&](Var result) {
    if (!options.channels_last) return result;
    return reshape(transposed(result), {size_of(result, 0), size_of(result, 2), shape_of(e.input(), 2)});
  };
  const Var x = channels_first(e.input()), filters = widen(e.input(kWeight));
  const Dim channels = merge_dims(x.dims().dim(1), filters.dims().dim(0));
  if (!is_known(channels)) e.refuse("an unknown number of channels");
  if (channels == 0) e.refuse("an input with no channels");
  const Var reach = (size_of(filters, 2) - 1) * ints({options.dilation});
  const Var past = e.input(kPast) ? channels_first(e.input(kPast)) : filled(concat({shape_of(x, 0, 2), reach}), x, 0);
  const Var joined = concat({past, x}, 2);
  const auto convolve = [&](Var signal) {
    return op("Conv", {signal, filters, widen(e.input(kBias))},
              {{"group", channels}, {"dilations", std::span(&options.dilation, 1)}});
  };
  // With no new step, the signal is shorter than the kernel, which Conv refuses. A spare step avoids that.
  const Dim steps = x.dims().dim(2);
  const Var y = is_known(steps) && steps > 0
                    ? convolve(joined)
                    : slice(convolve(extend(joined, ints({2}), ints({1}))), 2, ints({0}), size_of(x, 2));
  e.set(0, as_given(options.has_swish ? op("Swish", y) : y));
  e.set(1, as_given(slice(joined, 2, size_of(x, 2))));
}

constexpr OpDef kOps[] = {
    {.name = "CausalConvWithState",
     .infer = infer_causal_conv,
     .inputs = {2, 4},
     .outputs = {1, 2},
     .attributes = "activation=none",
     .widen = kWidenHalves,
     .traits = kGivesAllOutputs,
     .work = Work::kConvolution,
     .expand = expand_causal_conv},
    {.name = "com.microsoft.CausalConvWithState",
     .infer = infer_causal_conv,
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
