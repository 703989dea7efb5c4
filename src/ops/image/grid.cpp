// GridSample, and AffineGrid, which makes grids for it. A grid lists a point's coordinates innermost axis first, each
// running from -1 to 1 across the image.
#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "kernels/movement/copy.h"
#include "ops/expr/idioms.h"
#include "ops/image/interpolation.h"
#include "ops/image/point_sampler.h"
#include "ops/window.h"

namespace weft {
namespace {

using namespace expr;

enum Mode : uint8_t { kNearest, kLinear, kCubic };
using enum Padding;

struct Tap {
  size_t position;
  double weight;
};

class Sampler {
 public:
  explicit Sampler(const OpContext& ctx)
      : mode_(ctx.attr_choice("mode", "nearest linear cubic")),
        padding_(static_cast<Padding>(ctx.attr_choice("padding_mode", "zeros border reflection"))),
        margin_(ctx.attr_flag("align_corners") ? 0 : 0.5) {}

  bool is_nearest() const { return mode_ == kNearest; }
  bool is_cubic() const { return mode_ == kCubic; }
  Padding padding() const { return padding_; }
  double margin() const { return margin_; }
  // An axis has 1, 2 or 4 taps.
  size_t tap_bits() const { return static_cast<size_t>(mode_); }

  // Returns false if the kernel does not cover this case.
  bool fill_with_kernel(TapTable& table, const Tensor& points, const Shape& sizes) const {
    if (mode_ != kLinear || padding_ == kReflection || sizes.rank() != 2) return false;
    if (points.dtype() != DType::kFloat32 || std::max(sizes[0], sizes[1]) > kernels::kMaxBilinearLength) return false;
    table.set({points.data<float>(), points.count() / 2, static_cast<uint32_t>(sizes[1]),
               static_cast<uint32_t>(sizes[0]), margin_ == 0, padding_ == kBorder});
    return true;
  }

  void find_taps(double coordinate, double length, bool single_precision, Tap* taps) const {
    const double span = length - 1 + 2 * margin_;
    // Which of two pixels is nearer must be decided in the precision in which the grid was computed.
    double x = single_precision && is_nearest() ? (static_cast<float>(coordinate) + 1) * static_cast<float>(span) / 2
                                                : (coordinate + 1) * span / 2;
    x -= margin_;
    // Far enough that nothing changes further out, and near enough to keep whole numbers apart.
    x = std::clamp(x, -0x1p40, 0x1p40);
    const double first = is_nearest() ? std::rint(x) : std::floor(x) - (mode_ == kCubic ? 1 : 0);
    for (size_t i = 0; i < size_t{1} << tap_bits(); ++i) {
      double at = first + static_cast<double>(i);
      double weight = mode_ == kCubic ? cubic_weight(at - x, -0.75) : 1 - std::abs(at - x);
      if (is_nearest()) weight = 1;
      if (!(at >= 0 && at < length)) {
        if (padding_ == kReflection && span > 0) {
          at = span - std::abs(std::fmod(std::abs(at + margin_), 2 * span) - span) - margin_;
        }
        if (padding_ == kZeros) weight = 0;
        at = at > 0 ? std::min(at, length - 1) : 0;
      }
      taps[i] = {static_cast<size_t>(at), weight};
    }
  }

 private:
  int mode_;
  Padding padding_;
  double margin_;  // How far the image reaches past the centres of its outer pixels.
};

void infer_grid_sample(InferContext& ctx) {
  if (!Sampler(ctx).is_nearest()) ctx.require_type(0, kNumberTypes);
  ctx.require_type(1, kFloatTypes);
  const Shape &x = ctx.shape(0), &grid = ctx.shape(1);
  const size_t rank = std::max(x.rank(), grid.rank());
  ctx.require_rank(0, std::max<size_t>(rank, 3));
  ctx.require_rank(1, std::max<size_t>(rank, 3));
  if (rank == 0) return ctx.set_output(0, ctx.dtype(0), x);
  Shape expected = grid.has_rank() ? grid : Shape::filled(rank, kUnknownDim);
  expected[0] = merge_dims(x.dim(0), expected[0]);
  expected[rank - 1] = static_cast<Dim>(rank - 2);
  ctx.require_shape(1, expected);
  ctx.set_output(0, ctx.dtype(0), image_shape(expected[0], x.dim(1), spatial_dims(expected, true), false));
}

// The taps of a point are every combination of one tap from each axis.
void fill_table(TapTable& table, const Sampler& sampler, const Tensor& points, const Shape& sizes) {
  const size_t rank = sizes.rank(), bits = sampler.tap_bits(), taps = table.taps();
  const bool single = points.dtype() == DType::kFloat32;
  parallel_for(points.count() / rank, 20 * taps, [&](size_t begin, size_t end) {
    Tap along[kMaxRank][4];
    for (size_t point = begin; point < end; ++point) {
      for (size_t axis = 0; axis < rank; ++axis) {
        const size_t at = (point + 1) * rank - 1 - axis;
        const double coordinate = single ? points.data<float>()[at] : points.data<double>()[at];
        sampler.find_taps(coordinate, static_cast<double>(sizes[axis]), single, along[axis]);
      }
      for (size_t tap = 0; tap < taps; ++tap) {
        Tap joint{0, 1};
        for (size_t axis = 0; axis < rank; ++axis) {
          const Tap& own = along[axis][tap >> (rank - 1 - axis) * bits & ((1U << bits) - 1)];
          joint = {joint.position * static_cast<size_t>(sizes[axis]) + own.position, joint.weight * own.weight};
        }
        table.set(point, tap, joint.position, joint.weight);
      }
    }
  });
}

// For elements that arithmetic would not leave as they are. `y` starts as zeros.
void copy_nearest(const TapTable& table, const Tensor& x, Tensor y) {
  const int64_t x_stride[] = {x.shape()[1]}, y_stride[] = {y.shape()[1]}, channels[] = {x.shape()[0]};
  const size_t width = width_of(x.dtype());
  for (size_t point = 0; point < y.size(1); ++point) {
    if (table.weight(point, 0) == 0) continue;
    kernels::copy_strided(x.data() + table.position(point, 0) * width, x_stride, y.data() + point * width, y_stride,
                          channels, width);
  }
}

void run_grid_sample(RunContext& ctx) {
  const Sampler sampler(ctx);
  const ValueType& type = ctx.output_type(0);
  if (ctx.input(0).count() == 0) reject("cannot sample an empty image");
  const bool copies = sampler.is_nearest() && !is_in(type.dtype, kFloatTypes);
  const Tensor x = copies ? ctx.input(0) : to_interpolated_type(ctx.input(0));
  const Tensor& grid = ctx.input(1);
  const Tensor y = copies ? Tensor::zeros(x.dtype(), type.shape) : Tensor(x.dtype(), type.shape);
  const Shape sizes = spatial_dims(x.shape(), false);
  const Shape image{x.shape()[1], sizes.product()}, samples{image[0], type.shape.product(2)};
  const Shape points{grid.shape().product(1)};
  TapTable table(copies ? DType::kFloat32 : x.dtype(), samples[1], int64_t{1} << sampler.tap_bits() * sizes.rank());
  for (size_t n = 0; n < x.size(0); ++n) {
    const Tensor own_points = grid.view(points, n * points.count());
    if (x.dtype() != DType::kFloat32 || !sampler.fill_with_kernel(table, own_points, sizes))
      fill_table(table, sampler, own_points, sizes);
    const Tensor source = x.view(image, n * image.count()), target = y.view(samples, n * samples.count());
    copies ? copy_nearest(table, source, target) : table.apply(source, 1, target);
  }
  ctx.set_output(0, copies ? y : from_interpolated_type(y, type.dtype));
}

void expand_grid_sample(Expansion& e) {
  const Sampler options(e.op_context());
  if (options.is_nearest()) e.refuse("mode \"nearest\"");
  if (!is_in(e.input().dtype(), kFloatTypes)) e.refuse("an image that is not known to hold floats");
  const Var image = widen(e.input()), grid = cast_like(e.input(1), image), sizes = shape_of(grid, 1, -1);
  const Var points = reshape(grid, {size_of(grid, 0), op("ReduceProd", sizes), size_of(grid, -1)});
  const double margin = options.margin();
  PointSampler sampler(image, options.is_cubic(), options.padding(), margin);
  for (int64_t coordinate = image.rank() - 2; coordinate-- > 0;)
    sampler.add_axis((pick(points, coordinate, 2) + 1) * (sampler.length() + (2 * margin - 1)) / 2 - margin);
  e.set(0, reshape(sampler.read(), {shape_of(image, 0, 2), sizes}));
}

void infer_affine_grid(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes);
  ctx.require_type(1, kIndexTypes);
  ctx.require_rank(0, 3);
  ctx.require_rank(1, 1);
  const Shape size = ctx.dims(1);
  if (!size.has_rank()) return ctx.set_output(0, ctx.dtype(0), size);
  if (size.rank() != 4 && size.rank() != 5) reject("expected the size of a 2-D or 3-D image, got {}", size);
  for (const Dim dim : size) {
    if (is_known(dim) && dim < 0) reject("expected no negative size, got {}", size);
  }
  const auto rank = static_cast<Dim>(size.rank() - 2);
  ctx.require_shape(0, {size[0], rank, rank + 1});
  ctx.set_output(0, ctx.dtype(0), image_shape(merge_dims(size[0], ctx.shape(0).dim(0)), rank, size.slice(2), true));
}

void run_affine_grid(RunContext& ctx) {
  const Shape sizes = spatial_dims(ctx.output(0).shape(), true);
  const size_t rank = sizes.rank();
  const double margin = ctx.attr_flag("align_corners") ? 0 : 0.5;
  auto* y = ctx.output(0).data<double>();
  for (size_t n = 0; n < ctx.input(0).size(0); ++n) {
    const double* theta = ctx.input(0).data<double>() + n * rank * (rank + 1);
    Shape position = Shape::filled(rank, 0);
    do {
      double point[3];
      for (size_t axis = 0; axis < rank; ++axis) {
        const double span = static_cast<double>(sizes[axis] - 1) + 2 * margin;
        point[rank - 1 - axis] = span == 0 ? -1 : 2 * (static_cast<double>(position[axis]) + margin) / span - 1;
      }
      for (const double* row = theta; row != theta + rank * (rank + 1); row += rank + 1) {
        double sum = row[rank];
        for (size_t i = 0; i < rank; ++i) sum += row[i] * point[i];
        *y++ = sum;
      }
    } while (next_index(position, sizes));
  }
}

constexpr OpDef kOps[] = {
    {.name = "GridSample",
     .infer = infer_grid_sample,
     .run = run_grid_sample,
     .inputs = {2},
     .attributes = "align_corners=0 mode=linear padding_mode=zeros",
     .widen = kWidenHalves,
     .expand = expand_grid_sample},
    {.name = "AffineGrid",
     .infer = infer_affine_grid,
     .run = run_affine_grid,
     .inputs = {2},
     .attributes = "align_corners=0",
     .widen = kWidenFloats,
     .input_types = {.int64_list = {1}},
     .infer_reads = {1}},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
