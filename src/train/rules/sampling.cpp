// Operators that read an image between its pixels.
#include "train/rules/idioms.h"

namespace weft::train {
namespace {

// Older opsets could not omit an input, so an empty one counts as omitted.
Var unless_empty(Var list) { return list.dims().has_rank() && list.dims().product() == 0 ? Var() : list; }

// Resize may copy an input whose whole shape stays. So the matrix gets a first axis of 1, which is doubled if the
// image's shape changes along any axis.
Var scaled_identity(Backward& g, Var identity, Var scale) {
  const Var change = op("ReduceMax", op("Abs", shape_of(g.output()) - shape_of(g.input())));
  const Var copies = cast_like(op("Min", change, integer(1)) + integer(1), scale);
  const int64_t axes[] = {0, 1};
  const Var stacked =
      op_as_node(g, "Resize", {unsqueeze(identity, {0}), Var(), concat({copies, scale})}, {{"axes", axes}});
  return gather(stacked, integer(0));
}

// Along each axis Resize is a matrix, which resizing the identity reveals.
void resize_vjp(Backward& g) {
  enum Input : uint8_t { kData, kRoi, kScales, kSizes };
  const Var x = g.input(), y = g.output();
  const bool crops = g.string_attr("coordinate_transformation_mode") == "tf_crop_and_resize";
  const Var roi = crops ? unless_empty(g.input(kRoi)) : Var();
  const Var scales = unless_empty(g.input(kScales)), sizes = unless_empty(g.input(kSizes));
  if (g.string_attr("mode") == "nearest") {
    for (const size_t input : {kRoi, kScales}) g.set_zero(input);
    return g.set(0, trace_copies(g, 0, SIZE_MAX, DType::kInt64, {{"extrapolation_value", 0.0F}}));
  }
  if (!roi) g.set_zero(kRoi);
  if (!scales) g.set_zero(kScales);
  if (sizes && g.string_attr("keep_aspect_ratio_policy") != "stretch")
    g.refuse("interpolation that keeps the aspect ratio");
  const Shape axes = g.ints_attr("axes").empty() ? axis_range(0, x.rank()) : Shape(g.ints_attr("axes"));
  const auto count = static_cast<int64_t>(axes.rank());
  const int64_t first_axis[] = {0};
  Var dx = g.dy();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t axis = axes.dim(i);
    const Var scale = scales ? gather(scales, ints({i})) : Var();
    const bool stays = scale ? scale.constant() != nullptr && scale.constant()->real_at(0) == 1
                             : dims_equal(x.dims().dim(axis), y.dims().dim(axis));
    if (stays && !roi) continue;
    const Var identity = identity_matrix(size_of(x, axis), x);
    const Var matrix = scale && !roi ? scaled_identity(g, identity, scale)
                                     : op_as_node(g, "Resize",
                                                  {identity, roi ? gather(roi, ints({i, count + i})) : Var(), scale,
                                                   sizes ? gather(sizes, ints({i})) : Var()},
                                                  {{"axes", first_axis}, {"extrapolation_value", 0.0F}});
    dx = move_axis(matmul(move_axis(dx, axis, -1), matrix), -1, axis);
  }
  g.set(0, dx);
}

enum Padding : uint8_t { kZeros, kBorder, kReflection };

// Reads [batch, channels, ...] at [batch, points]. A point's taps are every combination of one along each axis.
class Sampler {
 public:
  // `margin` is how far the image reaches past the centres of its outer pixels.
  explicit Sampler(Var image, bool cubic = false, Padding padding = kZeros, double margin = 0)
      : image_(image), cubic_(cubic), padding_(padding), margin_(margin) {}

  Var length() const { return cast_like(size_of(image_, axis_), image_); }

  // The positions along the next axis, in pixels.
  void add_axis(Var positions) {
    const Var x = unsqueeze(positions, {-1}), last = length() - 1, zero = scalar(x, 0);
    Var taps = op("Floor", x) + cast_like(cubic_ ? ints({-1, 0, 1, 2}) : ints({0, 1}), x);
    // Abs would give no slope to a tap that is exactly under its point.
    const Var d = (taps - x) * cast_like(cubic_ ? ints({-1, -1, 1, 1}) : ints({-1, 1}), x);
    Var weights = cubic_ ? where(d < 1, (d * 1.25 - 2.25) * d * d + 1, (d - 1) * (d - 2) * (d - 2) * -0.75) : 1 - d;
    if (padding_ == kReflection) {
      const Var span = one_if_zero(last + 2 * margin_);
      taps = span - op("Abs", op("Mod", {op("Abs", taps + margin_), span * 2}, {{"fmod", 1}}) - span) - margin_;
    }
    const Var inside = where(taps > 0, op("Min", taps, last), zero);
    if (padding_ == kZeros) weights = where(equal(inside, taps), weights);
    add_taps(cast(inside, DType::kInt64), weights);
  }

  // The same for taps, [batch, points, taps], that are known already.
  void add_taps(Var pixels, Var weights) {
    const auto combine = [](const char* how, Var earlier, Var own) {
      const Var pairs = op(how, unsqueeze(earlier, {3}), unsqueeze(own, {2}));
      return reshape(pairs, {shape_of(pairs, 0, 2), size_of(pairs, 2) * size_of(pairs, 3)});
    };
    pixels_ = pixels_ ? combine("Add", pixels_ * size_of(image_, axis_), pixels) : pixels;
    weights_ = weights_ ? combine("Mul", weights_, weights) : weights;
    ++axis_;
  }

  // [batch, channels, points].
  Var read() const {
    const Var planes = shape_of(image_, 0, 2);
    const Var rows = transposed(reshape(image_, {planes, op("ReduceProd", shape_of(image_, 2))}));
    const Var starts = unsqueeze(iota(size_of(rows, 0)) * size_of(rows, 1), {1, 2});
    const Var taps = gather(op("Flatten", {rows}, {{"axis", 2}}), starts + pixels_);
    return transposed(reduce_sum(taps * unsqueeze(weights_, {-1}), ints({2}), false));
  }

 private:
  Var image_, pixels_, weights_;
  bool cubic_;
  Padding padding_;
  double margin_;
  int64_t axis_ = 2;
};

void expand_grid_sample(Expansion& e) {
  const std::string_view mode = e.string_attr("mode"), padding = e.string_attr("padding_mode");
  if (mode == "nearest") return;
  const Var image = widen(e.input()), grid = cast_like(e.input(1), image), sizes = shape_of(grid, 1, -1);
  const Var points = reshape(grid, {size_of(grid, 0), op("ReduceProd", sizes), size_of(grid, -1)});
  const double margin = flag(e, "align_corners") ? 0 : 0.5;
  Sampler sampler(image, mode == "cubic",
                  padding == "zeros"    ? kZeros
                  : padding == "border" ? kBorder
                                        : kReflection,
                  margin);
  for (int64_t coordinate = image.rank() - 2; coordinate-- > 0;)
    sampler.add_axis((pick(points, coordinate, 2) + 1) * (sampler.length() + (2 * margin - 1)) / 2 - margin);
  e.set(0, reshape(sampler.read(), {shape_of(image, 0, 2), sizes}));
}

void nearest_sample_vjp(Backward& g) {
  g.set(0, trace_copies(g, 0));
  g.set_zero(1);
}

void affine_grid_vjp(Backward& g) {
  const Var theta = g.input(), rank = size_of(theta, 1), last = ints({-1});
  const Var unchanged = op("Expand", extend(identity_matrix(rank, theta), last, ints({1})), shape_of(theta));
  const auto rows = [](Var grid) {
    return reshape(grid, {size_of(grid, 0), op("ReduceProd", shape_of(grid, 1, -1)), size_of(grid, -1)});
  };
  const Var points =
      extend(rows(op_as_node(g, "AffineGrid", {unchanged, g.input(1)})), last, ints({1}), scalar(theta, 1));
  g.set(0, matmul(transposed(rows(g.dy())), points));
}

// Every bin gets as many samples as the largest region needs, and those that a region lacks weigh nothing.
void expand_roi_align(Expansion& e) {
  if (e.string_attr("mode") != "avg") e.refuse("mode \"max\"");
  const bool half_pixel = e.string_attr("coordinate_transformation_mode") == "half_pixel";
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
    const Var is_outside = op("Or", at<-1, at> cast_like(size_of(x, 2 + axis), x));
    const int64_t other = axis == 0 ? 2 : 1;
    positions[axis] = unsqueeze(at, {other, other + 2});
    weights[axis] = unsqueeze(where(both(samples < count, op("Not", is_outside)), 1 / count), {other, other + 2});
  }
  const Var weight = weights[0] * weights[1];
  const auto as_points = [&](Var list) { return unsqueeze(flatten(expand_like(list, weight)), {0}); };
  // The batch is one more axis of a single image.
  Sampler sampler(unsqueeze(move_axis(x, 1, 0), {0}), false, kBorder);
  Var images = unsqueeze(cast(e.input(2), DType::kInt64), {1, 2, 3, 4});
  images = provided(images, between(images, integer(0), size_of(x, 0) - 1), "batch_indices within the batch");
  sampler.add_taps(unsqueeze(as_points(images), {2}), unsqueeze(as_points(weight), {2}));
  for (const Var list : positions) sampler.add_axis(as_points(list));
  const Var samples = reshape(sampler.read(), {size_of(x, 1), regions, shape_of(weight, 1)});
  e.set(0, move_axis(reduce_sum(samples, ints({4, 5}), false), 0, 1));
}

// Each tap of each window is sampled where its offset puts it, and one product applies the filters.
void expand_deform_conv(Expansion& e) {
  enum Input : uint8_t { kX, kWeights, kOffsets, kBias, kMask };
  if (e.string_attr("auto_pad") != "NOTSET") e.refuse("auto_pad");
  const Var x = widen(e.input(kX)), filters = widen(e.input(kWeights)), offsets = widen(e.input(kOffsets));
  const Var sets = ints({e.int_attr("offset_group")}), groups = ints({e.int_attr("group")}), batch = size_of(x, 0);
  const Var kernel = shape_of(filters, 2), sizes = shape_of(offsets, 2), pixels = op("ReduceProd", sizes);
  const Var images = batch * sets, taps = op("ReduceProd", kernel), points = concat({images, taps * pixels});
  const int64_t rank = x.rank() - 2;
  const Var shifts = reshape(offsets, {images, taps, ints({rank}), pixels});
  Sampler sampler(reshape(x, {images, size_of(x, 1) / sets, shape_of(x, 2)}));
  for (int64_t axis = 0; axis < rank; ++axis) {
    const auto setting = [&](const char* name, int64_t fallback) {
      return integer(e.ints_attr(name).empty() ? fallback : e.ints_attr(name)[static_cast<size_t>(axis)]);
    };
    const auto coordinates = [&](Var box) {
      const Var inner = op("ReduceProd", slice(box, 0, ints({axis + 1})));
      return op("Mod", iota(op("ReduceProd", box)) / inner, pick(box, axis));
    };
    const Var resting = unsqueeze(coordinates(kernel) * setting("dilations", 1), {1}) +
                        (coordinates(sizes) * setting("strides", 1) - setting("pads", 0));
    sampler.add_axis(reshape(cast_like(resting, x) + pick(shifts, axis, 2), points));
  }
  Var columns = sampler.read();
  if (e.input(kMask)) columns = columns * unsqueeze(reshape(widen(e.input(kMask)), points), {1});
  const Var depth = size_of(filters, 1) * taps, channels = size_of(filters, 0);
  const Var y = reshape(
      matmul(reshape(filters, {groups, channels / groups, depth}), reshape(columns, {batch, groups, depth, pixels})),
      {batch, channels, sizes});
  e.set(0, e.input(kBias) ? y + per_channel(widen(e.input(kBias)), y) : y);
}

constexpr GradientRule kRules[] = {
    {"Resize", resize_vjp},
    {"GridSample", nearest_sample_vjp, expand_grid_sample},
    {"AffineGrid", affine_grid_vjp},
    {.ops = "RoiAlign", .expand = expand_roi_align},
    {.ops = "DeformConv", .expand = expand_deform_conv},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
