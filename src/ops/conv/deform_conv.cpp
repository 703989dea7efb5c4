#include <cmath>

#include "core/parallel.h"
#include "ops/conv/geometry.h"
#include "ops/expr/idioms.h"
#include "ops/image/point_sampler.h"

namespace weft {
namespace {

using namespace expr;

enum Input : uint8_t { kX, kWeights, kOffsets, kBias, kMask };

void infer_deform_conv(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(0, 5, kFloatTypes);
  if (!ctx.shape(kX).has_rank() || !ctx.shape(kWeights).has_rank())
    return ctx.set_output(0, dtype, Shape::unknown_rank());
  const ConvGeometry geometry = conv_geometry(ctx, ctx.shape(kX), ctx.shape(kWeights), false);
  const int64_t groups = ctx.attr_int("offset_group");
  if (groups < 1 || (is_known(geometry.input_channels) && geometry.input_channels % groups != 0)) {
    reject("offset_group is {}: expected a divisor of the number of channels", groups);
  }
  const Shape& output = geometry.window.output;
  const Dim taps = mul_dims(groups, geometry.window.kernel.product());
  ctx.require_shape(kOffsets,
                    image_shape(geometry.batch, mul_dims(taps, static_cast<Dim>(output.rank())), output, false));
  ctx.require_shape(kMask, image_shape(geometry.batch, taps, output, false));
  ctx.require_shape(kBias, {geometry.output_channels});
  ctx.set_output(0, dtype, image_shape(geometry.batch, geometry.output_channels, output, false));
}

// Interpolates what each tap sees for each pixel, as [batch, channels, taps, pixels].
template <class T>
void sample(RunContext& ctx, const Window& window, Tensor& columns) {
  const size_t rank = window.input.rank();
  const auto groups = static_cast<size_t>(ctx.attr_int("offset_group"));
  const size_t channels = ctx.input(kX).size(1) / groups;
  const size_t taps = window.kernel.count();
  const size_t pixels = window.output.count();
  const size_t plane = window.input.count();
  const T* x = ctx.input(kX).data<T>();
  const T* offsets = ctx.input(kOffsets).data<T>();
  const T* mask = ctx.optional_data<T>(kMask);
  T* out = columns.data<T>();
  parallel_for(ctx.input(kX).size(0) * groups * taps * pixels, channels << rank, [&](size_t begin, size_t end) {
    for (size_t item = begin; item < end; ++item) {
      const size_t group = item / pixels / taps;
      for (size_t corner = 0; corner < size_t{1} << rank; ++corner) {
        double weight = mask != nullptr ? mask[item] : 1;
        size_t source = 0;
        size_t stride = 1;
        bool inside = true;
        for (size_t axis = rank, pixel = item % pixels, tap = item / pixels % taps; inside && axis-- > 0;) {
          const auto outputs = static_cast<size_t>(window.output[axis]);
          const auto kernel = static_cast<size_t>(window.kernel[axis]);
          const Dim base = static_cast<Dim>(pixel % outputs) * window.strides[axis] - window.pads_begin[axis] +
                           static_cast<Dim>(tap % kernel) * window.dilations[axis];
          const double position =
              static_cast<double>(base) + offsets[(item / pixels * rank + axis) * pixels + item % pixels];
          const double cell = std::floor(position) + static_cast<double>(corner >> axis & 1);
          inside = cell >= 0 && cell < static_cast<double>(window.input[axis]);
          if (inside) source += static_cast<size_t>(cell) * stride;
          weight *= 1 - std::fabs(position - cell);
          stride *= static_cast<size_t>(window.input[axis]);
          pixel /= outputs;
          tap /= kernel;
        }
        for (size_t c = group * channels; inside && c < (group + 1) * channels; ++c) {
          out[c * taps * pixels + item % (taps * pixels)] += static_cast<T>(weight) * x[c * plane + source];
        }
      }
    }
  });
}

void run_deform_conv(RunContext& ctx) {
  const Tensor& weights = ctx.input(kWeights);
  const ConvGeometry geometry = conv_geometry(ctx, ctx.input(kX).shape(), weights.shape(), false);
  const auto groups = static_cast<Dim>(geometry.groups);
  const Dim depth = weights.shape().product(1);
  Tensor columns = Tensor::zeros(weights.dtype(), {geometry.batch, groups, depth, geometry.window.output.product()});
  (weights.dtype() == DType::kFloat32 ? sample<float> : sample<double>)(ctx, geometry.window, columns);
  Tensor y = ctx.apply("MatMul", {weights.view({groups, geometry.output_channels / groups, depth}), columns});
  if (ctx.has_input(kBias))
    y = ctx.apply("Add", {y, ctx.input(kBias).view({groups, geometry.output_channels / groups, 1})});
  ctx.set_output(0, y.view(ctx.output_type(0).shape));
}

// Each tap of each window is sampled where its offset puts it, and one product applies the filters.
void expand_deform_conv(Expansion& e) {
  if (e.string_attr("auto_pad") != "NOTSET") e.refuse("auto_pad");
  const Var x = widen(e.input(kX)), filters = widen(e.input(kWeights)), offsets = widen(e.input(kOffsets));
  const Var sets = ints({e.int_attr("offset_group")}), groups = ints({e.int_attr("group")}), batch = size_of(x, 0);
  const Var kernel = shape_of(filters, 2), sizes = shape_of(offsets, 2), pixels = op("ReduceProd", sizes);
  const Var images = batch * sets, taps = op("ReduceProd", kernel), points = concat({images, taps * pixels});
  const int64_t rank = x.rank() - 2;
  const Var shifts = reshape(offsets, {images, taps, ints({rank}), pixels});
  PointSampler sampler(reshape(x, {images, size_of(x, 1) / sets, shape_of(x, 2)}));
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

constexpr OpDef kOps[] = {
    {.name = "DeformConv",
     .infer = infer_deform_conv,
     .run = run_deform_conv,
     .inputs = {3, 5},
     .attributes = "group=1 offset_group=1 " WEFT_WINDOW_ATTRIBUTES,
     .widen = kWidenHalves,
     .work = Work::kConvolution,
     .expand = expand_deform_conv},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
