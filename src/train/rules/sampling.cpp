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

constexpr GradientRule kRules[] = {
    {"Resize", resize_vjp},
    {"GridSample", nearest_sample_vjp, [](const NodeContext& node) { return node.string_attr("mode") == "nearest"; }},
    {"AffineGrid", affine_grid_vjp},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
