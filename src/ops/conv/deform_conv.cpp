#include <cmath>

#include "core/parallel.h"
#include "ops/conv/geometry.h"

namespace weft {
namespace {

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

constexpr OpDef kOps[] = {
    {.name = "DeformConv",
     .infer = infer_deform_conv,
     .run = run_deform_conv,
     .inputs = {3, 5},
     .attributes = "group=1 offset_group=1 " WEFT_WINDOW_ATTRIBUTES,
     .widen = kWidenHalves,
     .work = Work::kConvolution},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
