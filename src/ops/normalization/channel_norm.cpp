#include <algorithm>
#include <cmath>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/elementwise/binary.h"
#include "kernels/reduction/normalize.h"
#include "ops/elementwise/elementwise.h"
#include "ops/expr/idioms.h"
#include "ops/invoke.h"
#include "ops/normalization/statistics.h"

// Normalisation of [batch, channels, ...], and the rare kinds that are built from other operators.
namespace weft {
namespace {

using namespace expr;

void infer_like_input(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes);
  ctx.set_output(0, ctx.dtype(0), ctx.shape(0));
}

// Every input after the first has one float for each channel.
void infer_per_channel(InferContext& ctx, Dim channels) {
  for (size_t i = 1; i < ctx.input_count(); ++i) {
    ctx.require_type(i, kFloatTypes);
    ctx.require_shape(i, {channels});
  }
  infer_like_input(ctx);
}

void infer_normalized(InferContext& ctx, Dim channels, TypeSet allowed) {
  ctx.require_rank(0, 2, kMaxRank);
  ctx.require_same_type(0, 3, allowed);
  infer_per_channel(ctx, channels);
}

void infer_groups(InferContext& ctx, Dim channels, TypeSet allowed) {
  const Dim groups = ctx.attr_int("num_groups");
  if (groups < 1) reject("num_groups must be positive, not {}", groups);
  if (is_known(channels) && channels % groups != 0) reject("{} channels do not split into {} groups", channels, groups);
  infer_normalized(ctx, channels, allowed);
}

void normalize_groups_from_parts(RunContext& ctx, Dim groups) {
  const Shape& shape = ctx.input(0).shape();
  const Shape per_channel = {groups, shape[1] / groups, 1};
  constexpr int64_t kAxes[] = {2, 3};
  const Statistics statistics =
      statistics_over(ctx, ctx.input(0).view({shape[0], groups, per_channel[1], shape.product(2)}), kAxes);
  const Tensor y = rescale(ctx, statistics.deviations, inverse_deviation(ctx, statistics.variance),
                           ctx.input(1).view(per_channel), ctx.input(2).view(per_channel));
  ctx.set_output(0, y.view(shape));
}

void normalize_groups(RunContext& ctx, Dim group_count) {
  const Tensor& input = ctx.input(0);
  if (input.dtype() != DType::kFloat32) return normalize_groups_from_parts(ctx, group_count);
  const auto groups = static_cast<size_t>(group_count);
  const size_t channels = input.size(1) / groups, area = input.shape().count(2), length = channels * area;
  const float *x = input.data<float>(), *scale = ctx.input(1).data<float>(), *bias = ctx.input(2).data<float>();
  float* y = ctx.output(0).data<float>();
  const float epsilon = ctx.attr_float("epsilon");
  parallel_for(input.size(0) * groups, 2 * length + 16, [&](size_t begin, size_t end) {
    for (size_t group = begin; group < end; ++group) {
      const auto [mean, variance] = kernels::moments(x + group * length, length);
      const float inverse = 1 / std::sqrt(variance + epsilon);
      for (size_t c = 0; c < channels; ++c) {
        const size_t start = group * length + c * area, channel = group % groups * channels + c;
        kernels::normalize_channel(x + start, y + start, area, mean, inverse * scale[channel], bias[channel]);
      }
    }
  });
}

// The same for [batch, ..., channels]. Pieces of an image have a fixed size, so threads change no result.
void normalize_groups_last(RunContext& ctx) {
  constexpr size_t kPiecePixels = 256;
  const Tensor& input = ctx.input(0);
  const size_t batch = input.size(0), channels = input.size(-1), pixels = input.count() / batch / channels;
  const size_t pieces = ceil_div(pixels, kPiecePixels);
  const auto pixels_in = [&](size_t piece) { return std::min(kPiecePixels, pixels - piece * kPiecePixels); };
  const Buffer buffer = Buffer::of<float>(int64_t{2} * batch * pieces * channels);
  float *means = buffer.data<float>(), *squares = means + batch * pieces * channels;
  parallel_for(batch * pieces, pixels_in(0) * channels, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const float* x = input.data<float>() + (i / pieces * pixels + i % pieces * kPiecePixels) * channels;
      kernels::column_moments(x, pixels_in(i % pieces), channels, means + i * channels, squares + i * channels);
    }
  });

  Shape per_channel = Shape::filled(input.rank(), 1);
  per_channel[0] = input.shape()[0];
  per_channel[input.rank() - 1] = input.shape().dim(-1);
  Tensor mean(DType::kFloat32, per_channel), gain(DType::kFloat32, per_channel);
  const size_t width = channels / static_cast<size_t>(ctx.attr_int("num_groups"));
  const float* scale = ctx.input(1).data<float>();
  const float epsilon = ctx.attr_float("epsilon");
  for (size_t first = 0; first < batch * channels; first += width) {
    const size_t channel = first % channels;
    kernels::JoinedMoments joined;
    for (size_t piece = 0; piece < pieces; ++piece) {
      const size_t start = (first / channels * pieces + piece) * channels + channel;
      for (size_t i = start; i < start + width; ++i) joined.add(pixels_in(piece), means[i], squares[i]);
    }
    const kernels::Moments group = joined.moments();
    for (size_t i = 0; i < width; ++i) {
      mean.data<float>()[first + i] = group.mean;
      gain.data<float>()[first + i] = scale[channel + i] / std::sqrt(group.variance + epsilon);
    }
  }
  const Tensor* const inputs[] = {&input, &mean, &gain, &ctx.input(2)};
  map_tensors(kernels::shift_and_scale_floats, inputs, ctx.output(0));
}

int64_t channel_axis(const OpContext& ctx, const Shape& x) {
  return ctx.attributes().get_int("channels_last", 0) != 0 ? static_cast<int64_t>(x.rank()) - 1 : 1;
}

void infer_batch_norm(InferContext& ctx) {
  ctx.require_rank(0, 1, kMaxRank);
  if (ctx.output_count() > 1 && !ctx.attr_flag("training_mode"))
    reject("only training_mode=1 gives running statistics");
  infer_per_channel(ctx, ctx.shape(0).rank() == 1 ? 1 : ctx.shape(0).dim(channel_axis(ctx, ctx.shape(0))));
  for (const size_t i : {1, 2}) ctx.set_output(i, ctx.dtype(i + 2), ctx.shape(i + 2));
}

// Output 1 or 2, from the input two places later and the batch's own statistic.
void set_running(RunContext& ctx, size_t output, const Tensor& current) {
  const Tensor& previous = ctx.input(output + 2);
  const DType dtype = previous.dtype();
  const double momentum = ctx.attr_float("momentum");
  const Tensor kept = ctx.apply("Mul", {previous, Tensor::scalar(dtype, momentum)});
  const Tensor added =
      ctx.apply("Mul", {convert_fast(current, dtype).view(previous.shape()), Tensor::scalar(dtype, 1 - momentum)});
  ctx.set_output(output, ctx.apply("Add", {kept, added}));
}

void run_batch_norm(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  Shape per_channel = Shape::filled(x.rank(), 1);
  const auto channels = static_cast<size_t>(channel_axis(ctx, x.shape()));
  if (x.rank() > 1) per_channel[channels] = x.shape()[channels];
  const auto parameter = [&](size_t index) { return convert_fast(ctx.input(index), x.dtype()).view(per_channel); };
  Tensor mean = parameter(3), variance = parameter(4);
  if (ctx.attr_flag("training_mode")) {
    Shape axes;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (axis != channels) axes.push_back(static_cast<Dim>(axis));
    }
    const Statistics batch = statistics_over(ctx, x, axes.dims());
    mean = batch.mean;
    variance = batch.variance;
    set_running(ctx, 1, mean);
    set_running(ctx, 2, variance);
  }
  const Tensor scale = parameter(1), bias = parameter(2);
  if (x.dtype() != DType::kFloat32) {
    return ctx.set_output(0, rescale(ctx, ctx.apply("Sub", {x, mean}), inverse_deviation(ctx, variance), scale, bias));
  }
  Tensor gain(DType::kFloat32, per_channel);
  const float epsilon = ctx.attr_float("epsilon");
  const float *scales = scale.data<float>(), *variances = variance.data<float>();
  float* gains = gain.data<float>();
  for (size_t c = 0, n = gain.count(); c < n; ++c) gains[c] = scales[c] / std::sqrt(variances[c] + epsilon);
  const Tensor* const inputs[] = {&x, &mean, &gain, &bias};
  map_tensors(kernels::shift_and_scale_floats, inputs, ctx.output(0));
}

void infer_lp_norm(InferContext& ctx) {
  const int64_t p = ctx.attr_int("p");
  if (p != 1 && p != 2) reject("p must be 1 or 2, not {}", p);
  if (ctx.shape(0).has_rank()) resolve_axis(ctx.attr_int("axis"), ctx.shape(0).rank());
  infer_like_input(ctx);
}

// A line of zeros stays zero.
void expand_lp_norm(Expansion& e) {
  const Var x = widen(e.input());
  e.set(0, x / one_if_zero(op(e.int_attr("p") == 1 ? "ReduceL1" : "ReduceL2", x, ints({e.int_attr("axis")}))));
}

std::span<const int64_t> mean_variance_axes(const OpContext& ctx) {
  static constexpr int64_t kDefaultAxes[] = {0, 2, 3};
  return ctx.has_attr("axes") ? ctx.attr_ints("axes") : kDefaultAxes;
}

void infer_mean_variance_norm(InferContext& ctx) {
  if (const Shape& x = ctx.shape(0); x.has_rank()) {
    for (const int64_t axis : mean_variance_axes(ctx)) resolve_axis(axis, x.rank());
  }
  infer_like_input(ctx);
}

void expand_mean_variance_norm(Expansion& e) {
  const Var x = widen(e.input()), axes = ints(mean_variance_axes(e.op_context()));
  const Var deviations = x - op("ReduceMean", x, axes);
  e.set(0, deviations / (op("Sqrt", op("ReduceMean", deviations * deviations, axes)) + 1e-9));
}

void infer_lrn(InferContext& ctx) {
  ctx.require_rank(0, 2, kMaxRank);
  if (ctx.attr_int("size") < 1) reject("size must be positive, not {}", ctx.attr_int("size"));
  infer_like_input(ctx);
}

// The sum over neighbouring channels is a pooling along that axis.
void expand_lrn(Expansion& e) {
  const Var x = widen(e.input());
  const int64_t size = e.int_attr("size");
  const Dim channels = x.dims().dim(1);
  const int64_t reach = is_known(channels) ? std::max<Dim>(channels - 1, 0) : size;
  const int64_t before = std::min((size - 1) / 2, reach), after = std::min(size / 2, reach);
  const int64_t window = before + 1 + after, kernel[] = {window, 1}, pads[] = {before, 0, after, 0};
  const Var squares = reshape(x * x, {size_of(x, 0), ints({1}), size_of(x, 1), op("ReduceProd", shape_of(x, 2))});
  const Var means = op("AveragePool", {squares}, {{"kernel_shape", kernel}, {"pads", pads}, {"count_include_pad", 1}});
  const double gain = e.float_attr("alpha") * static_cast<double>(window) / static_cast<double>(size);
  const Var base = reshape_like(means, x) * gain + e.float_attr("bias");
  // Nearly every model has beta 0.75, and roots are many times faster than pow. The powers are negative, so that a base
  // that overflows gives a gradient of zero, not NaN.
  const double beta = e.float_attr("beta");
  e.set(0, x * (beta == 0.75 ? power(op("Reciprocal", power(power(base, 0.5), 0.5)), 3) : power(base, -beta)));
}

constexpr OpDef kOps[] = {
    {.name = "InstanceNormalization",
     .infer = [](InferContext& ctx) { infer_normalized(ctx, ctx.shape(0).dim(1), kFloatTypes); },
     .run = [](RunContext& ctx) { normalize_groups(ctx, ctx.input(0).shape()[1]); },
     .inputs = {3},
     .attributes = "epsilon=1e-5",
     .widen = kWidenHalves,
     .in_place = 1,
     .channels_last = ChannelsLast::kGroupNormalization},
    {.name = "GroupNormalization",
     .infer = [](InferContext& ctx) { infer_groups(ctx, ctx.shape(0).dim(1), kFloatTypes); },
     .run = [](RunContext& ctx) { normalize_groups(ctx, ctx.attr_int("num_groups")); },
     .inputs = {3},
     .attributes = "epsilon=1e-5 num_groups stash_type=1",
     .widen = kWidenHalves,
     .in_place = 1,
     .channels_last = ChannelsLast::kGroupNormalization},
    {.name = "weft.GroupNormalization",
     .infer = [](InferContext& ctx) { infer_groups(ctx, ctx.shape(0).dim(-1), types(DType::kFloat32)); },
     .run = normalize_groups_last,
     .inputs = {3},
     .attributes = "epsilon=1e-5 num_groups stash_type=1",
     .in_place = 1},
    {.name = "BatchNormalization",
     .infer = infer_batch_norm,
     .run = run_batch_norm,
     .inputs = {5},
     .outputs = {1, 3},
     .attributes = "epsilon=1e-5 momentum=0.9 training_mode=0",
     .widen = kWidenHalves,
     .in_place = 1,
     .setting_inputs = {3, 4},
     .channels_last = ChannelsLast::kBatchNormalization},
    {.name = "weft.BatchNormalization",
     .infer = infer_batch_norm,
     .run = run_batch_norm,
     .inputs = {5},
     .outputs = {1, 3},
     .attributes = "epsilon=1e-5 momentum=0.9 training_mode=0 channels_last=0",
     .widen = kWidenHalves,
     .in_place = 1},
    {.name = "LpNormalization",
     .infer = infer_lp_norm,
     .attributes = "axis=-1 p=2",
     .widen = kWidenHalves,
     .expand = expand_lp_norm},
    {.name = "MeanVarianceNormalization",
     .infer = infer_mean_variance_norm,
     .attributes = "axes",
     .widen = kWidenHalves,
     .expand = expand_mean_variance_norm},
    {.name = "LRN",
     .infer = infer_lrn,
     .attributes = "alpha=1e-4 beta=0.75 bias=1.0 size",
     .widen = kWidenHalves,
     .work = Work::kDense,
     .expand = expand_lrn},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
