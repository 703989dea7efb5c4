// Resize is separable: it runs one axis at a time, from a table of where each output position reads.
#include "ops/image/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parallel.h"
#include "kernels/movement/copy.h"

namespace weft {
namespace {

enum Input : uint8_t { kData, kRoi, kScales, kSizes };
enum Mode : uint8_t { kNearest, kLinear, kCubic };
enum Rounding : uint8_t { kPreferFloor, kPreferCeil, kFloor, kCeil };
enum Policy : uint8_t { kStretch, kNotLarger, kNotSmaller };

struct Options {
  explicit Options(const OpContext& ctx)
      : mode(ctx.attr_choice("mode", "nearest linear cubic")),
        rounding(ctx.attr_choice("nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil")),
        policy(ctx.attr_choice("keep_aspect_ratio_policy", "stretch not_larger not_smaller")),
        coordinates(static_cast<Coordinates>(ctx.attr_choice("coordinate_transformation_mode", kCoordinateModes))) {}
  bool crops() const { return coordinates == Coordinates::kCrop; }

  int mode, rounding, policy;
  Coordinates coordinates;
};

Shape resized_axes(const OpContext& ctx, size_t rank) {
  Shape axes;
  for (const int64_t given : ctx.attr_ints("axes")) {
    const auto axis = static_cast<Dim>(resolve_axis(given, rank));
    if (std::count(axes.begin(), axes.end(), axis) != 0) reject("the axes {} repeat", ctx.attr_ints("axes"));
    axes.push_back(axis);
  }
  if (axes.rank() != 0) return axes;
  axes = Shape::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// The one scale of a policy that keeps the aspect ratio.
Fraction common_scale(const Shape& x, const Shape& axes, const Shape& sizes, int policy) {
  Fraction scale = {1, 1};
  for (size_t i = 0; i < axes.rank(); ++i) {
    if (x[axes[i]] == 0) reject("cannot keep the aspect ratio of the empty shape {}", x);
    const Fraction own = {static_cast<double>(sizes[i]), static_cast<double>(x[axes[i]])};
    if (i == 0 || (policy == kNotLarger ? own.value() < scale.value() : own.value() > scale.value())) scale = own;
  }
  return scale;
}

Dim floor_to_dim(double length) {
  if (length > kMaxTensorBytes) fail(ErrorCode::kLimit, "a resized length of {} is too large", length);
  return static_cast<Dim>(length);
}

void scale_shape(Shape& shape, const Shape& axes, const Tensor* scales) {
  for (size_t i = 0; i < axes.rank(); ++i) {
    const double scale = scales == nullptr ? 2 : scales->real_at(i);
    if (!(scale > 0) || std::isinf(scale)) reject("expected positive scales, got {}", scale);
    Dim& dim = shape[axes[i]];
    if (scale == 1) continue;
    if (scales == nullptr || !is_known(dim)) {
      dim = kUnknownDim;
      continue;
    }
    // The product is rounded to the scale's own precision, so that 10 * 0.7f is 7.
    const Dim length = floor_to_dim(scale * static_cast<double>(dim));
    dim = length < kFloatLengthLimit ? static_cast<Dim>(static_cast<float>(scale * static_cast<double>(dim))) : length;
  }
}

void size_shape(Shape& shape, const Shape& axes, const Shape& sizes, int policy) {
  bool all_known = true;
  for (size_t i = 0; i < axes.rank(); ++i) {
    if (is_known(sizes[i]) && sizes[i] < 0) reject("expected no negative size, got {}", sizes);
    all_known = all_known && is_known(sizes[i]) && is_known(shape[axes[i]]);
  }
  const double scale = policy != kStretch && all_known ? common_scale(shape, axes, sizes, policy).value() : 0;
  for (size_t i = 0; i < axes.rank(); ++i) {
    Dim& dim = shape[axes[i]];
    if (policy == kStretch) {
      dim = sizes[i];
    } else {
      dim = all_known ? floor_to_dim(scale * static_cast<double>(dim) + 0.5) : kUnknownDim;
    }
  }
}

// Older opsets could not omit an input, so an empty one counts as omitted.
Dim parameter_count(const InferContext& ctx, size_t index) {
  if (!ctx.has_input(index)) return 0;
  return ctx.shape(index).has_rank() ? ctx.shape(index).product() : kUnknownDim;
}

void infer_resize(InferContext& ctx) {
  const Options options(ctx);
  if (options.mode != kNearest) ctx.require_type(kData, kNumberTypes);
  ctx.require_type(kRoi, kFloatTypes);
  ctx.require_type(kScales, kFloatTypes);
  ctx.require_type(kSizes, kIndexTypes);
  const Dim scales = parameter_count(ctx, kScales), sizes = parameter_count(ctx, kSizes);
  if ((scales == 0 && sizes == 0) || (scales > 0 && sizes > 0)) reject("expected either scales or sizes");
  Shape shape = ctx.shape(kData);
  if (shape.has_rank()) {
    const Shape axes = resized_axes(ctx, shape.rank());
    const auto count = static_cast<Dim>(axes.rank());
    const bool by_sizes = scales == 0 || sizes > 0;
    if (by_sizes || sizes == 0 || scales > 0) ctx.require_shape(by_sizes ? kSizes : kScales, {count});
    const Dim roi = parameter_count(ctx, kRoi);
    if (options.crops() && roi != 0) ctx.require_shape(kRoi, {2 * count});
    if (by_sizes && ctx.dims(kSizes).has_rank()) {
      size_shape(shape, axes, ctx.dims(kSizes), options.policy);
    } else {
      scale_shape(shape, axes, by_sizes ? nullptr : ctx.constant(kScales));
    }
  }
  ctx.set_output(0, ctx.dtype(kData), shape);
}

// Positions outside the input are overwritten afterwards, and may read anywhere.
double safe_source(const ResizeAxis& map, Dim position) {
  const double source = map.source(position);
  return map.is_inside(source) ? source : 0;
}

Dim clamp_to_input(const ResizeAxis& map, double position) {
  return static_cast<Dim>(std::clamp(position, 0.0, static_cast<double>(map.input - 1)));
}

// Axes that shrink go first, outermost first, and those that grow go innermost first. The innermost axis has the
// slowest loop, and so meets the least data.
int64_t order_of(const ResizeAxis& map) {
  const auto index = static_cast<int64_t>(map.axis);
  return map.output < map.input ? index : 2 * static_cast<int64_t>(kMaxRank) - index;
}

// A scale, or an end of the region of interest.
Fraction fraction_at(const Tensor& list, size_t index) {
  return Fraction::meant_by(static_cast<float>(list.real_at(index)));
}

}  // namespace

std::vector<ResizeAxis> resize_axes(const RunContext& ctx) {
  const Options options(ctx);
  const Shape &x = ctx.input(kData).shape(), &y = ctx.output_type(0).shape;
  const Shape axes = resized_axes(ctx, x.rank());
  const auto given = [&](size_t index) { return ctx.has_input(index) && ctx.input(index).count() != 0; };
  // Scales a little over 1 may leave the shape as it was. In these modes PyTorch and onnxruntime then copy the image.
  const bool copies = options.mode == kLinear || (options.mode == kCubic && ctx.attr_flag("antialias"));
  if (copies && given(kScales) && !options.crops() && x == y) return {};
  std::vector<ResizeAxis> maps;
  for (size_t i = 0; i < axes.rank(); ++i) {
    const size_t axis = to_size(axes[i]);
    ResizeAxis map{.axis = axis,
                   .input = x[axis],
                   .output = y[axis],
                   .scale = {static_cast<double>(y[axis]), static_cast<double>(x[axis])},
                   .coordinates = options.coordinates,
                   .exact = options.mode == kNearest || ctx.input(kData).dtype() == DType::kFloat64 ||
                            std::max(x[axis], y[axis]) >= kFloatLengthLimit};
    if (given(kScales)) {
      map.scale = fraction_at(ctx.input(kScales), i);
    } else if (options.policy != kStretch) {
      map.scale = common_scale(x, axes, Shape(ctx.input(kSizes).to_ints()), options.policy);
    }
    if (options.crops() && given(kRoi)) {
      map.start = fraction_at(ctx.input(kRoi), i);
      map.end = fraction_at(ctx.input(kRoi), axes.rank() + i);
    }
    if (map.scale.value() == 1 && map.start.value() == 0 && map.end.value() == 1) continue;
    maps.push_back(map);
    for (size_t j = maps.size() - 1; j > 0 && order_of(maps[j]) < order_of(maps[j - 1]); --j)
      std::swap(maps[j], maps[j - 1]);
  }
  return maps;
}

Tensor nearest_positions(const RunContext& ctx, const ResizeAxis& map) {
  const int rounding = Options(ctx).rounding;
  Tensor indices(DType::kInt64, {map.output});
  for (Dim i = 0; i < map.output; ++i) {
    const double source = safe_source(map, i), shift = rounding <= kPreferCeil ? 0.5 : 0;
    const bool up = rounding == kPreferFloor || rounding == kCeil;
    indices.data<int64_t>()[i] = clamp_to_input(map, up ? std::ceil(source - shift) : std::floor(source + shift));
  }
  return indices;
}

TapTable resize_taps(const RunContext& ctx, const ResizeAxis& map, DType dtype) {
  const int mode = Options(ctx).mode;
  const double squeeze = ctx.attr_flag("antialias") ? std::min(map.scale.value(), 1.0) : 1,
               a = ctx.attr_float("cubic_coeff_a");
  const bool exclude_outside = ctx.attr_flag("exclude_outside");
  const double radius = std::ceil((mode == kCubic ? 2 : 1) / squeeze);
  TapTable table(dtype, map.output, 2 * static_cast<int64_t>(radius));
  const size_t taps = table.taps();
  parallel_for(to_size(map.output), 40 * taps, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const double source = safe_source(map, static_cast<Dim>(i)), first = std::floor(source) + 1 - radius;
      const auto weight = [&](double at) {
        if (exclude_outside && (at < 0 || at >= static_cast<double>(map.input))) return 0.0;
        const double distance = (at - source) * squeeze;
        return mode == kCubic ? cubic_weight(distance, a) : std::max(0.0, 1 - std::abs(distance));
      };
      double total = 0;
      for (size_t tap = 0; tap < taps; ++tap) total += weight(first + static_cast<double>(tap));
      for (size_t tap = 0; tap < taps; ++tap) {
        const double at = first + static_cast<double>(tap);
        table.set(i, tap, static_cast<size_t>(clamp_to_input(map, at)), total == 0 ? 0 : weight(at) / total);
      }
    }
  });
  return table;
}

namespace {

Tensor pick_nearest(RunContext& ctx, const Tensor& x, const ResizeAxis& map) {
  return ctx.apply("Gather", {x, nearest_positions(ctx, map)},
                   Attributes().set_int("axis", static_cast<int64_t>(map.axis)));
}

Tensor interpolate(const RunContext& ctx, const Tensor& x, const ResizeAxis& map) {
  const TapTable table = resize_taps(ctx, map, x.dtype());
  Shape shape = x.shape();
  shape[map.axis] = map.output;
  Tensor y(x.dtype(), shape);
  table.apply(x, map.axis, y);
  return y;
}

void extrapolate(Tensor& y, const ResizeAxis& map, const Tensor& value) {
  const auto [outer, length, inner] = split_at_axis(y.shape(), map.axis);
  for (size_t i = 0; i < length; ++i) {
    if (map.is_inside(map.source(static_cast<Dim>(i)))) continue;
    for (size_t row = 0; row < outer; ++row) {
      kernels::fill(y.data() + (row * length + i) * inner * value.bytes(), value.data(), inner, value.bytes());
    }
  }
}

void run_resize(RunContext& ctx) {
  const Options options(ctx);
  const Tensor& x = ctx.input(kData);
  if (x.count() == 0) reject("cannot resize the empty shape {} to {}", x.shape(), ctx.output_type(0).shape);
  const std::vector<ResizeAxis> maps = resize_axes(ctx);
  if (maps.empty()) return ctx.set_output(0, x);
  const Shape& shape = ctx.output_type(0).shape;
  if (checked_mul(shape.product(), static_cast<int64_t>(width_of(x.dtype()))) > kMaxTensorBytes) {
    fail(ErrorCode::kLimit, "the resized shape {} is too large", shape);
  }
  const bool nearest = options.mode == kNearest;
  Tensor y = nearest ? x : to_interpolated_type(x);
  for (const ResizeAxis& map : maps) {
    y = nearest ? pick_nearest(ctx, y, map) : interpolate(ctx, y, map);
  }
  if (options.crops()) {
    const Tensor value = y.dtype() == DType::kString ? Tensor(DType::kString, {})
                                                     : Tensor::scalar(y.dtype(), ctx.attr_float("extrapolation_value"));
    if (y.data() == x.data()) y = y.clone();
    for (const ResizeAxis& map : maps) extrapolate(y, map, value);
  }
  ctx.set_output(0, nearest ? y : from_interpolated_type(y, x.dtype()));
}

constexpr OpDef kOps[] = {
    {.name = "Resize",
     .infer = infer_resize,
     .run = run_resize,
     .inputs = {1, 4},
     .attributes = "antialias=0 axes coordinate_transformation_mode=half_pixel cubic_coeff_a=-0.75 exclude_outside=0 "
                   "extrapolation_value=0.0 keep_aspect_ratio_policy=stretch mode=nearest "
                   "nearest_mode=round_prefer_floor",
     .input_types = {.int64_list = {kSizes}, .float32 = {kRoi, kScales}},
     .infer_reads = {kScales, kSizes},
     .setting_inputs = InputSet::from(1),
     .channels_last = ChannelsLast::kResize},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
