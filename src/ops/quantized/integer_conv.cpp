// Convolutions of 8-bit integers. They work on a padded, channels-last image.
#include <cstring>

#include "core/parallel.h"
#include "ops/fused_activation.h"
#include "ops/quantized/integer_product.h"
#include "ops/window.h"

namespace weft {
namespace {

bool is_channels_last(const OpContext& ctx) { return ctx.attributes().get_int("channels_last", 0) != 0; }

void infer_conv(InferContext& ctx, const Roles& roles) {
  const DType dtype = check_roles(ctx, roles);
  const Shape& x = ctx.shape(0);
  const Shape& w = ctx.shape(roles.b);
  const bool channels_last = is_channels_last(ctx);
  const int64_t groups = ctx.attr_int("group");
  const Dim filters = w.dim(0);
  ctx.require_rank(0, 3, kMaxRank);
  ctx.require_rank(roles.b, 3, kMaxRank);
  if (groups < 1 || (is_known(filters) && filters % groups != 0)) {
    reject("cannot divide the filters of W {} into {} groups", w, groups);
  }
  ctx.require_scalar(roles.a_scale);
  ctx.require_scalar(roles.a_zero);
  for (const size_t input : {roles.b_scale, roles.b_zero, roles.integer_bias, roles.bias, roles.factor, roles.shift}) {
    const Dim count = ctx.shape(input).product();
    if (count != 1 && dims_conflict(count, filters)) {
      reject("input {} has shape {}: expected one element, or {}", input, ctx.shape(input), filters);
    }
  }
  if (!x.has_rank() || !w.has_rank()) return ctx.set_output(0, dtype, Shape::unknown_rank());
  ctx.require_rank(roles.b, x.rank());
  if (dims_conflict(channel_dim(x, channels_last), mul_dims(w[1], groups))) {
    reject("X {} has {} channels: expected {} for W {} in {} groups", x, channel_dim(x, channels_last),
           mul_dims(w[1], groups), w, groups);
  }
  const Window window = resolve_window(ctx, spatial_dims(x, channels_last), w.slice(2));
  ctx.set_output(0, dtype, result_shape(ctx, roles, image_shape(x[0], filters, window.output, channels_last)));
}

// A matrix for each group, whose rows go by tap and then by channel. A depthwise convolution has one for all groups.
class Filters : public QuantMatrices {
 public:
  Filters(const Tensor& w, size_t groups) : Filters(w, groups, groups > 1 && w.size(0) == groups && w.size(1) == 1) {}
  Tensor unpack(size_t input) const override { return to_channels_first(QuantMatrices::unpack(input)); }

  bool depthwise;

 private:
  Filters(const Tensor& w, size_t groups, bool is_depthwise)
      : QuantMatrices(to_channels_last(w), is_depthwise ? 1 : groups, w.shape().count(1),
                      is_depthwise ? groups : w.size(0) / groups, true),
        depthwise(is_depthwise) {}
};

std::unique_ptr<Filters> pack_filters(const OpContext& ctx, const Tensor& w) {
  return std::make_unique<Filters>(w, to_size(ctx.attr_int("group")));
}

void pack_conv(PackContext& ctx, const Roles& roles) {
  const Tensor* w = ctx.constant(roles.b);
  if (w != nullptr && w->count() > 0) ctx.set_packed(pack_filters(ctx, *w), {roles.b});
}

// [N, padded..., C]. A `centered` image is int16 less the zero point, with room to overrun.
Tensor padded_image(const Tensor& x, uint8_t zero, const Window& window, bool channels_last, bool centered) {
  Tensor source = channels_last ? x : to_channels_last(x);
  Shape shape = source.shape();
  const size_t axes = window.input.rank();
  for (size_t i = 0; i < axes; ++i) {
    shape[i + 1] = checked_add(shape[i + 1], checked_add(window.pads_begin[i], window.pads_end[i]));
  }
  const bool padded = shape != source.shape();
  if (!padded && !centered) return source;
  const Tensor storage(centered ? DType::kInt16 : x.dtype(), {checked_add(shape.product(), kernels::kOverrun)});
  Tensor image = storage.view(shape);
  const size_t width = width_of(image.dtype());
  const auto pad = [&](size_t begin, size_t end) {
    std::memset(image.data() + begin * width, centered ? 0 : zero, (end - begin) * width);
  };
  if (x.count() == 0) {
    pad(0, image.count());
    return image;
  }

  // A line is the pixels along the last spatial axis.
  const size_t line = source.shape().count(axes);
  const size_t lines = x.count() / line;
  const Shape strides = shape.strides();
  const auto start_of = [&](size_t index) {
    int64_t offset = window.pads_begin[axes - 1] * strides[axes];
    for (size_t axis = axes - 1; axis > 0; index /= source.size(static_cast<int64_t>(axis--))) {
      offset += (index % source.size(static_cast<int64_t>(axis)) + window.pads_begin[axis - 1]) * strides[axis];
    }
    return to_size(offset + index * strides[0]);
  };
  pad(0, start_of(0));
  const bool is_signed = has_sign(x.dtype());
  parallel_for(lines, line, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const size_t offset = start_of(i);
      pad(offset + line, i + 1 < lines ? start_of(i + 1) : image.count());
      const uint8_t* bytes = source.data<uint8_t>() + i * line;
      if (centered) {
        kernels::center(bytes, is_signed, zero, image.data<int16_t>() + offset, line);
      } else {
        std::memcpy(image.data() + offset, bytes, line);
      }
    }
  });
  return image;
}

template <class T>
kernels::PerColumn<T> per_filter(const RunContext& ctx, size_t input, size_t first) {
  if (!ctx.has_input(input)) return {};
  const size_t step = ctx.input(input).count() > 1 ? 1 : 0;
  return {ctx.input(input).data<T>() + first * step, step};
}

void run_conv(RunContext& ctx, const Roles& roles) {
  const Tensor& x = ctx.input(0);
  const Tensor& w = ctx.input(roles.b);
  const auto* filters = ctx.packed<Filters>();
  const std::unique_ptr<Filters> own = filters == nullptr ? pack_filters(ctx, w) : nullptr;
  if (own) filters = own.get();

  const bool channels_last = is_channels_last(ctx);
  const Window window = resolve_window(ctx, spatial_dims(x.shape(), channels_last), w.shape().slice(2));
  const uint8_t zero = per_filter<uint8_t>(ctx, roles.a_zero, 0).at(0);
  const Tensor image = padded_image(x, zero, window, channels_last, filters->depthwise);
  const Shape strides = image.shape().strides();
  Shape positions = window.output;
  Shape steps = window.strides;
  positions.insert(0, x.shape()[0]);
  steps.insert(0, 1);
  const Tensor pixels = grid_offsets(positions, steps, strides);
  // The taps along the last axis are one piece if they lie side by side.
  const size_t channels = w.size(1);
  Shape pieces = window.kernel;
  const bool joins_taps = channels == image.size(-1) && window.dilations.dim(-1) == 1;
  const size_t piece_length = joins_taps ? channels * pieces.size(-1) : channels;
  if (joins_taps) pieces[pieces.rank() - 1] = 1;
  const Tensor taps = grid_offsets(pieces, window.dilations, strides.slice(1));

  const size_t columns = filters->matrix(0).columns;
  const auto convolve_group = [&](size_t group, const kernels::IntegerOutput& whole) {
    const size_t first = group * columns;
    kernels::IntegerOutput output = output_part(
        whole, roles, first,
        [&]<class T>(size_t input, kernels::PerColumn<T>& values) { values = per_filter<T>(ctx, input, first); });
    output.stride = w.size(0);
    output.scale = per_filter<float>(ctx, roles.a_scale, 0).at(0, 1);
    const kernels::ZeroPoints zeros = {per_filter<uint8_t>(ctx, roles.b_zero, first), has_sign(w.dtype())};
    if (filters->depthwise) {
      kernels::integer_depthwise({image.data<int16_t>(), pixels.span<uint32_t>(), taps.span<uint32_t>()},
                                 filters->matrix(0), zeros, output);
    } else {
      const kernels::Patches patches = {.data = image.data<uint8_t>() + group * channels,
                                        .pixels = pixels.span<uint32_t>(),
                                        .taps = taps.span<uint32_t>(),
                                        .length = piece_length,
                                        .zero = zero,
                                        .is_signed = has_sign(x.dtype())};
      kernels::integer_gemm(patches, filters->matrix(group), zeros, output);
    }
  };
  const Shape product = image_shape(x.shape()[0], w.shape()[0], window.output, true);
  const Tensor y = integer_result(ctx, roles, product, [&](const kernels::IntegerOutput& whole) {
    for (size_t group = 0; group * columns < w.size(0); ++group) convolve_group(group, whole);
  });
  ctx.set_output(0, channels_last ? y : to_channels_first(y));
}

template <const Roles& kRoles>
constexpr OpDef conv_op(const char* name, Arity inputs, const char* attributes,
                        ChannelsLast channels_last = ChannelsLast::kNone) {
  return {.name = name,
          .infer = [](InferContext& ctx) { infer_conv(ctx, kRoles); },
          .run = [](RunContext& ctx) { run_conv(ctx, kRoles); },
          .inputs = inputs,
          .attributes = attributes,
          .widen = kWidenHalves,
          .work = Work::kConvolution,
          .channels_last = channels_last,
          .pack = [](PackContext& ctx) { pack_conv(ctx, kRoles); }};
}

constexpr OpDef kOps[] = {
    conv_op<kIntegerRoles>("ConvInteger", {2, 4}, "group=1 " WEFT_WINDOW_ATTRIBUTES),
    conv_op<kQLinearRoles>("QLinearConv", {8, 9}, "group=1 " WEFT_WINDOW_ATTRIBUTES, ChannelsLast::kIntegerConvolution),
    conv_op<kQLinearRoles>("com.microsoft.QLinearConv", {8, 9}, "channels_last=0 group=1 " WEFT_WINDOW_ATTRIBUTES),
    // Its residual is channels-last. The layout pass sets `channels_last` on every one.
    conv_op<kFusedRoles>("weft.IntegerConv", kFusedArity,
                         "channels_last=0 group=1 " WEFT_WINDOW_ATTRIBUTES WEFT_ACTIVATION_ATTRIBUTES,
                         ChannelsLast::kIntegerConvolution),
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
