// Pooling over regions of interest, each given by its corners x1, y1, x2, y2.
#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "ops/expr/idioms.h"
#include "ops/image/interpolation.h"
#include "ops/image/point_sampler.h"
#include "ops/invoke.h"
#include "ops/window.h"

namespace weft {
namespace {

using namespace expr;

// Of one region. With the automatic ratio that is about its area in pixels.
constexpr double kMaxSamples = 1 << 24;

void infer_regions(InferContext& ctx, Dim regions, Dim columns, const Shape& bins) {
  const DType dtype = ctx.require_same_type(0, 2, kFloatTypes);
  ctx.require_rank(0, 4);
  ctx.require_shape(1, {regions, columns});
  if (bins.rank() != 2 || bins[0] < 1 || bins[1] < 1)
    reject("expected a positive height and width, got {}", bins.dims());
  ctx.set_output(0, dtype, image_shape(merge_dims(regions, ctx.shape(1).dim(0)), ctx.shape(0).dim(1), bins, false));
}

size_t image_index(double index, const Tensor& x) {
  if (!(index >= 0 && index < static_cast<double>(x.size(0))))
    reject("a region is in image {} of {}", index, x.size(0));
  return static_cast<size_t>(index);
}

bool takes_maximum(const OpContext& ctx) { return ctx.attr_choice("mode", "avg max") != 0; }
bool is_half_pixel(const OpContext& ctx) {
  return ctx.attr_choice("coordinate_transformation_mode", "output_half_pixel half_pixel") != 0;
}

void infer_roi_align(InferContext& ctx) {
  takes_maximum(ctx);
  is_half_pixel(ctx);
  ctx.require_type(2, kIndexTypes);
  ctx.require_rank(2, 1);
  infer_regions(ctx, ctx.shape(2).dim(0), 4, {ctx.attr_int("output_height"), ctx.attr_int("output_width")});
}

// The sample points of one region along one axis.
struct SampleAxis {
  double start, bin_size, length;
  double per_bin;  // May be zero, for a region with no extent.

  // `coordinate` is the place of this axis within a corner.
  SampleAxis(const RunContext& ctx, size_t region, size_t coordinate)
      : length(static_cast<double>(ctx.input(0).shape()[3 - coordinate])) {
    const bool half_pixel = is_half_pixel(ctx), single = ctx.input(1).dtype() == DType::kFloat32;
    // The number of samples steps with the bin size, so that is rounded as the data's type would round it.
    const auto round = [&](double x) { return single ? static_cast<float>(x) : x; };
    const auto corner = [&](size_t index) {
      const double scaled = ctx.input(1).real_at(4 * region + 2 * index + coordinate) * ctx.attr_float("spatial_scale");
      return round(round(scaled) - (half_pixel ? 0.5 : 0));
    };
    start = corner(0);
    const double extent = round(corner(1) - start);
    if (!std::isfinite(extent)) reject("region {} is not finite", region);
    const auto bins = static_cast<double>(ctx.output_type(0).shape[3 - coordinate]);
    bin_size = round((half_pixel ? extent : std::max(extent, 1.0)) / bins);
    const auto ratio = static_cast<double>(ctx.attr_int("sampling_ratio"));
    per_bin = ratio > 0 ? ratio : std::max(std::ceil(bin_size), 0.0);
  }

  // Each sample has two taps, the pixels on either side of it. Returns the tap's weight.
  double find_tap(size_t bin, size_t tap, size_t& position) const {
    const size_t sample = tap / 2;
    const double x = start + bin_size * (static_cast<double>(bin) + (static_cast<double>(sample) + 0.5) / per_bin);
    const double inside = std::clamp(x, 0.0, length - 1), low = std::floor(inside);
    position = static_cast<size_t>(tap % 2 == 0 ? low : std::ceil(inside));
    if (x < -1 || x > length) return 0;
    return tap % 2 == 0 ? 1 - (inside - low) : inside - low;
  }
};

TapTable region_taps(const RunContext& ctx, size_t region, DType dtype) {
  const SampleAxis columns(ctx, region, 0), rows(ctx, region, 1);
  const Shape& shape = ctx.output_type(0).shape;
  const size_t bins = shape.count(2), bins_across = shape.size(3), width = ctx.input(0).size(3);
  const double samples = rows.per_bin * columns.per_bin;
  if (samples * static_cast<double>(bins) > kMaxSamples) {
    fail(ErrorCode::kLimit, "region {} needs {} samples in each of {} bins", region, samples, bins);
  }
  TapTable table(dtype, static_cast<int64_t>(bins), 4 * static_cast<int64_t>(samples));
  const double scale = takes_maximum(ctx) ? 1 : 1 / samples;
  for (size_t bin = 0, taps = table.taps(); bin < bins; ++bin) {
    for (size_t tap = 0; tap < taps; ++tap) {
      const size_t taps_across = 2 * static_cast<size_t>(columns.per_bin);
      size_t row = 0, column = 0;
      const double weight = rows.find_tap(bin / bins_across, tap / taps_across, row) *
                            columns.find_tap(bin % bins_across, tap % taps_across, column);
      table.set(bin, tap, row * width + column, weight * scale);
    }
  }
  return table;
}

// ONNX takes the largest of the weighted taps, not of the samples that they add up to.
void take_largest_taps(const TapTable& table, const Tensor& pixels, Tensor bins) {
  const size_t channels = pixels.size(1), taps = table.taps();
  for (size_t bin = 0; bin < bins.size(0); ++bin) {
    double* y = bins.data<double>() + bin * channels;
    std::fill_n(y, channels, taps == 0 ? 0 : -INFINITY);
    for (size_t tap = 0; tap < taps; ++tap) {
      const double weight = table.weight(bin, tap), *x = pixels.data<double>() + table.position(bin, tap) * channels;
      for (size_t c = 0; c < channels; ++c) y[c] = std::max(y[c], weight * x[c]);
    }
  }
}

// Runs channels-last, where a tap is a whole vector of channels.
void run_roi_align(RunContext& ctx) {
  if (ctx.input(0).count() == 0) reject("cannot sample an empty image");
  const bool maximum = takes_maximum(ctx);
  const ValueType& type = ctx.output_type(0);
  const Tensor x = convert_fast(to_channels_last(ctx.input(0)), maximum ? DType::kFloat64 : type.dtype);
  const Tensor y(x.dtype(), image_shape(type.shape[0], type.shape[1], type.shape.slice(2), true));
  const Shape image{x.shape().product(1, 3), type.shape[1]}, bins{type.shape.product(2), type.shape[1]};
  for (size_t region = 0; region < y.size(0); ++region) {
    check_abort();
    const Tensor source = x.view(image, image_index(ctx.input(2).real_at(region), x) * image.count());
    const Tensor target = y.view(bins, region * bins.count());
    const TapTable table = region_taps(ctx, region, x.dtype());
    maximum ? take_largest_taps(table, source, target) : table.apply(source, 0, target);
  }
  ctx.set_output(0, to_channels_first(convert_fast(y, type.dtype)));
}

// Every bin gets as many samples as the largest region needs, and those that a region lacks weigh nothing.
void expand_roi_align(Expansion& e) {
  if (takes_maximum(e.op_context())) e.refuse("mode \"max\"");
  const bool half_pixel = is_half_pixel(e.op_context());
  const int64_t bins[] = {e.int_attr("output_height"), e.int_attr("output_width")},
                ratio = e.int_attr("sampling_ratio");
  const Var x = widen(e.input()), corners = widen(e.input(1)) * e.float_attr("spatial_scale") - (half_pixel ? 0.5 : 0);
  const Var regions = size_of(corners, 0);
  Var positions[2], weights[2];  // [regions, bins, samples]
  for (const int64_t axis : {0, 1}) {
    const auto corner = [&](int64_t index) { return unsqueeze(pick(corners, index - axis, 1), {1, 2}); };
    const Var start = corner(1), extent = corner(3) - start;
    const Var size = (half_pixel ? extent : op("Max", extent, scalar(x, 1))) / static_cast<double>(bins[axis]);
    const Var count = ratio > 0 ? scalar(x, static_cast<double>(ratio)) : op("Ceil", size);
    const Var samples = cast_like(iota(op("Max", cast(op("ReduceMax", count), DType::kInt64), integer(1))), x);
    const Var bin = unsqueeze(cast_like(iota(integer(bins[axis])), x), {1});
    const Var at = start + size * (bin + (samples + 0.5) / one_if_zero(count));
    const Var is_outside = op("Or", (at < -1), (at > cast_like(size_of(x, 2 + axis), x)));
    const int64_t other = axis == 0 ? 2 : 1;
    positions[axis] = unsqueeze(at, {other, other + 2});
    weights[axis] = unsqueeze(where(both(samples < count, op("Not", is_outside)), 1 / count), {other, other + 2});
  }
  const Var weight = weights[0] * weights[1];
  const auto as_points = [&](Var list) { return unsqueeze(flatten(expand_like(list, weight)), {0}); };
  // The batch is one more axis of a single image.
  PointSampler sampler(unsqueeze(move_axis(x, 1, 0), {0}), false, Padding::kBorder);
  Var images = unsqueeze(cast(e.input(2), DType::kInt64), {1, 2, 3, 4});
  images = provided(images, between(images, integer(0), size_of(x, 0) - 1), "batch_indices within the batch");
  images = provided(images, op("Abs", corners) < INFINITY, "finite regions");
  sampler.add_taps(unsqueeze(as_points(images), {2}), unsqueeze(as_points(weight), {2}));
  for (const Var list : positions) sampler.add_axis(as_points(list));
  const Var samples = reshape(sampler.read(), {size_of(x, 1), regions, shape_of(weight, 1)});
  e.set(0, move_axis(reduce_sum(samples, ints({4, 5}), false), 0, 1));
}

void infer_max_roi_pool(InferContext& ctx) {
  infer_regions(ctx, kUnknownDim, 5, Shape(ctx.attr("pooled_shape").as_ints()));
}

// The pixels [first, last) of one bin along one axis. Bins are cut in float32, as in the layer's first implementation.
std::pair<size_t, size_t> bin_pixels(const double* corners, float scale, size_t bin, size_t bins, size_t length) {
  const float start = std::round(static_cast<float>(corners[0]) * scale);
  const float extent = std::max(std::round(static_cast<float>(corners[2]) * scale) - start + 1, 1.0F);
  if (!std::isfinite(extent)) reject("a region is not finite");
  const float size = extent / static_cast<float>(bins);
  const auto inside = [&](float x) {
    return static_cast<size_t>(std::clamp<double>(start + x, 0, static_cast<double>(length)));
  };
  return {inside(std::floor(static_cast<float>(bin) * size)), inside(std::ceil(static_cast<float>(bin + 1) * size))};
}

void run_max_roi_pool(RunContext& ctx) {
  const Tensor& x = ctx.input(0);
  Tensor& y = ctx.output(0);
  const float scale = ctx.attr_float("spatial_scale");
  const size_t channels = x.size(1), height = x.size(2), width = x.size(3), bins = y.shape().count(2);
  parallel_for(y.size(0), channels * bins * 16, [&](size_t begin, size_t end) {
    for (size_t i = begin * bins; i < end * bins; ++i) {
      const size_t region = i / bins, bin = i % bins;
      const double* roi = ctx.input(1).data<double>() + 5 * region;
      const auto [top, bottom] = bin_pixels(roi + 2, scale, bin / y.size(3), y.size(2), height);
      const auto [left, right] = bin_pixels(roi + 1, scale, bin % y.size(3), y.size(3), width);
      const double* plane = x.data<double>() + image_index(roi[0], x) * channels * height * width;
      for (size_t c = 0; c < channels; ++c, plane += height * width) {
        double largest = top < bottom && left < right ? -INFINITY : 0;
        for (size_t row = top; row < bottom; ++row) {
          for (size_t column = left; column < right; ++column) largest = std::max(largest, plane[row * width + column]);
        }
        y.data<double>()[(region * channels + c) * bins + bin] = largest;
      }
    }
  });
}

constexpr OpDef kOps[] = {
    {.name = "RoiAlign",
     .infer = infer_roi_align,
     .run = run_roi_align,
     .inputs = {3},
     .attributes = "coordinate_transformation_mode=half_pixel mode=avg output_height=1 output_width=1 "
                   "sampling_ratio=0 spatial_scale=1.0",
     .widen = kWidenHalves,
     .input_types = {.int64 = {2}},
     .work = Work::kDense,
     .expand = expand_roi_align},
    {.name = "MaxRoiPool",
     .infer = infer_max_roi_pool,
     .run = run_max_roi_pool,
     .inputs = {2},
     .attributes = "pooled_shape spatial_scale=1.0",
     .widen = kWidenFloats,
     .work = Work::kDense},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
