#include "core/parallel.h"
#include "ops/conv/filters.h"
#include "ops/conv/geometry.h"
#include "ops/fused_activation.h"
#include "ops/invoke.h"
#include "ops/linear/epilogue.h"

// The kernels work channels-last. ONNX's operators transpose on the way in and out; the layout pass replaces them with
// those of the `weft` domain, which do not.
namespace weft {
namespace {

#define WEFT_CONV_ATTRIBUTES "group=1 " WEFT_WINDOW_ATTRIBUTES
#define WEFT_TRANSPOSED_ATTRIBUTES WEFT_CONV_ATTRIBUTES " output_padding output_shape"

bool is_transposed(const OpContext& ctx) { return std::string_view(ctx.op().name).ends_with("Transpose"); }
bool is_channels_last(const OpContext& ctx) { return ctx.attributes().get_int("channels_last", 0) != 0; }

void infer_conv(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(0, 4, kFloatTypes);
  ctx.require_rank(2, 1);
  const Shape& x = ctx.shape(0);
  const Shape& w = ctx.shape(1);
  if (!x.has_rank() && !w.has_rank()) return ctx.set_output(0, dtype, x);
  const Shape open = Shape::filled(x.has_rank() ? x.rank() : w.rank(), kUnknownDim);
  const bool channels_last = is_channels_last(ctx);
  const ConvGeometry geometry =
      conv_geometry(ctx, x.has_rank() ? x : open, w.has_rank() ? w : open, is_transposed(ctx), channels_last);
  ctx.require_shape(2, {geometry.output_channels});
  const Shape shape = image_shape(geometry.batch, geometry.output_channels, geometry.window.output, channels_last);
  ctx.set_output(0, dtype, FusedEpilogue::result_shape(ctx, shape));
}

std::unique_ptr<Filters> filters_for(const OpContext& ctx, const Tensor& weights, bool allow_winograd) {
  const size_t rank = weights.rank() - 2;
  return pack_filters(weights, {static_cast<size_t>(ctx.attr_int("group")), axis_attribute(ctx, "strides", rank),
                                axis_attribute(ctx, "dilations", rank), is_transposed(ctx), allow_winograd});
}

// Winograd's algorithm rounds differently, so ONNX's own operators, which are the oracle for the passes, do without.
void pack_conv(PackContext& ctx) {
  const Tensor* weights = ctx.constant(1);
  if (weights == nullptr || weights->dtype() != DType::kFloat32 || weights->count() == 0) return;
  if (is_transposed(ctx) && has_non_finite(*weights)) return;
  ctx.set_packed(filters_for(ctx, *weights, is_channels_last(ctx)), {1});
}

// As if every sum were zero.
void apply_epilogue(const kernels::Convolution& conv) {
  const size_t pixels = conv.batch * conv.output.count();
  kernels::gemm({pixels, conv.output_channels, 0, conv.x, 0, conv.x, conv.y, conv.output_channels, conv.epilogue});
}

// Channels first, straight from the definition.
void convolve_doubles(RunContext& ctx, const ConvGeometry& geometry) {
  const Window& window = geometry.window;
  const bool transposed = is_transposed(ctx);
  const auto channels = static_cast<size_t>(geometry.output_channels);
  const size_t inputs = static_cast<size_t>(geometry.input_channels) / geometry.groups;
  const size_t outputs = channels / geometry.groups;
  const size_t taps = window.kernel.count();
  const size_t pixels = window.input.count();
  const auto* x = ctx.input(0).data<double>();
  const auto* w = ctx.input(1).data<double>();
  const auto* bias = ctx.optional_data<double>(2);
  auto* y = ctx.output(0).data<double>();
  Shape at = Shape::filled(window.input.rank(), 0);
  Shape tap = at;
  for (size_t plane = 0; plane < static_cast<size_t>(geometry.batch) * channels; ++plane) {
    const size_t group = plane % channels / outputs;
    const double* image = x + (plane / channels * geometry.groups + group) * inputs * pixels;
    const double* filter =
        w + (transposed ? group * inputs * outputs + plane % outputs : plane % channels * inputs) * taps;
    do {
      check_abort();
      double sum = bias != nullptr ? bias[plane % channels] : 0;
      for (size_t t = 0; t < taps; ++t, next_index(tap, window.kernel)) {
        Dim pixel = 0;
        for (size_t axis = 0; axis < at.rank() && pixel >= 0; ++axis) {
          const Dim shift = tap[axis] * window.dilations[axis] - window.pads_begin[axis];
          const Dim stride = window.strides[axis];
          const Dim i = transposed ? (at[axis] - shift) / stride : at[axis] * stride + shift;
          const bool inside = i >= 0 && i < window.input[axis] && (!transposed || i * stride + shift == at[axis]);
          pixel = inside ? pixel * window.input[axis] + i : -1;
        }
        for (size_t c = 0; c < inputs && pixel >= 0; ++c) {
          sum += image[c * pixels + static_cast<size_t>(pixel)] * filter[c * (transposed ? outputs : 1) * taps + t];
        }
      }
      *y++ = sum;
    } while (next_index(at, window.output));
  }
}

// For weights that the kernels cannot take: see has_non_finite.
void transpose_by_definition(RunContext& ctx, const Tensor& x, kernels::Convolution conv) {
  Attributes attributes;
  for (const Attribute& attribute : ctx.attributes()) {
    if (find_word(WEFT_TRANSPOSED_ATTRIBUTES, attribute.name()) >= 0) attributes.set(attribute);
  }
  const auto widen = [](const Tensor& tensor) { return convert_fast(tensor, DType::kFloat64); };
  const Tensor exact = ctx.apply("ConvTranspose", {widen(to_channels_first(x)), widen(ctx.input(1))}, attributes);
  Tensor sums = to_channels_last(convert_fast(exact, DType::kFloat32));
  for (size_t i = 0; conv.epilogue.residual != nullptr && i < sums.count(); ++i) {
    sums.data<float>()[i] += conv.epilogue.residual[i];
  }
  conv.epilogue.residual = sums.data<float>();
  apply_epilogue(conv);
}

void run_conv(RunContext& ctx) {
  const bool channels_last = is_channels_last(ctx);
  const Tensor& weights = ctx.input(1);
  const ConvGeometry geometry =
      conv_geometry(ctx, ctx.input(0).shape(), weights.shape(), is_transposed(ctx), channels_last);
  if (weights.dtype() == DType::kFloat64) return convolve_doubles(ctx, geometry);

  const Window& window = geometry.window;
  const Tensor x = channels_last ? ctx.input(0) : to_channels_last(ctx.input(0));
  const auto outputs = static_cast<size_t>(geometry.output_channels);
  FusedEpilogue epilogue(ctx, image_shape(geometry.batch, geometry.output_channels, window.output, true));
  const kernels::Convolution conv = {x.size(0),         x.size(-1),      outputs,           window.input,
                                     window.output,     window.kernel,   window.strides,    window.dilations,
                                     window.pads_begin, x.data<float>(), epilogue.target(), epilogue.at(0)};
  if (weights.count() == 0) {
    apply_epilogue(conv);
  } else if (const auto* filters = ctx.packed<Filters>()) {
    filters->apply(conv);
  } else if (is_transposed(ctx) && has_non_finite(weights)) {
    transpose_by_definition(ctx, x, conv);
  } else {
    // Weights that change, as in training, are transformed at each run, which takes enough pixels to pay for.
    const size_t pixels = conv.output.count();
    const bool allowed = ctx.attributes().get_int("winograd", 0) != 0;
    filters_for(ctx, weights, allowed && pixels >= 16 && conv.batch * pixels >= 512)->apply(conv);
  }
  const Tensor y = epilogue.finish();
  ctx.set_output(0, channels_last ? y : to_channels_first(y));
}

// Conv's weights are [M, C / groups, ...], and ConvTranspose's [C, M / groups, ...].
template <size_t kAxis>
std::optional<size_t> filter_axis(const Attributes&, size_t index, size_t) {
  return index == 1 ? std::optional(kAxis) : std::nullopt;
}

constexpr OpDef conv_op(const char* name, Work work, const char* attributes) {
  return {.name = name,
          .infer = infer_conv,
          .run = run_conv,
          .inputs = {2, 3},
          .attributes = attributes,
          .widen = kWidenHalves,
          .work = work,
          .weight_channel_axis = work == Work::kConvolution ? filter_axis<0> : filter_axis<1>,
          .pack = pack_conv};
}

// activation(convolution + bias + residual), in float32. The layout pass sets `channels_last` on every one.
constexpr OpDef fused_conv_op(const char* name, Work work, const char* attributes) {
  OpDef op = conv_op(name, work, attributes);
  op.inputs = {2, 4};
  op.channels_last = ChannelsLast::kConvolution;
  return op;
}

constexpr OpDef kOps[] = {
    conv_op("Conv", Work::kConvolution, WEFT_CONV_ATTRIBUTES),
    conv_op("ConvTranspose", Work::kTransposedConvolution, WEFT_TRANSPOSED_ATTRIBUTES),
    fused_conv_op("weft.Conv", Work::kConvolution,
                  WEFT_CONV_ATTRIBUTES " channels_last=0 winograd=0" WEFT_ACTIVATION_ATTRIBUTES),
    fused_conv_op("weft.ConvTranspose", Work::kTransposedConvolution,
                  WEFT_TRANSPOSED_ATTRIBUTES " channels_last=0" WEFT_ACTIVATION_ATTRIBUTES),
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
