#include "ops/conv/geometry.h"

#include <algorithm>

namespace weft {
namespace {

// Here the pads crop the output, or extend it if they are negative, as tf2onnx writes them. They follow from
// `output_shape` or `auto_pad` if one is given. If that asks for more than the inputs reach, the rest comes at the end.
Window transposed_window(const OpContext& ctx, const Shape& input, const Shape& kernel) {
  enum AutoPad : uint8_t { kNotSet, kSameUpper, kSameLower, kValid };
  const size_t rank = input.rank();
  const int mode = ctx.attr_choice("auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
  const Shape extra = axis_attribute(ctx, "output_padding", rank, 0);
  const std::span<const int64_t> pads = ctx.attr_ints("pads");
  std::span<const int64_t> wanted = ctx.attr_ints("output_shape");
  if (wanted.size() == rank + 2) wanted = wanted.subspan(2);
  const auto is_pad = [](int64_t pad) { return pad >= -INT32_MAX && pad <= INT32_MAX; };
  const auto is_size = [](int64_t size) { return size >= 0 && size <= INT32_MAX; };
  if ((!pads.empty() && pads.size() != 2 * rank) || !std::all_of(pads.begin(), pads.end(), is_pad)) {
    reject("pads is {}: expected {} integers of 32 bits", pads, 2 * rank);
  }
  if ((!wanted.empty() && wanted.size() != rank) || !std::all_of(wanted.begin(), wanted.end(), is_size)) {
    reject("output_shape is {}: expected {} sizes", wanted, rank);
  }

  Window window = {input, input, kernel, axis_attribute(ctx, "strides", rank), axis_attribute(ctx, "dilations", rank),
                   input, input};
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim reach = mul_dims(add_dims(kernel[axis], -1), window.dilations[axis]);
    const Dim full =
        add_dims(add_dims(mul_dims(add_dims(input[axis], -1), window.strides[axis]), reach), extra[axis] + 1);
    Dim& output = window.output[axis];
    Dim& begin = window.pads_begin[axis];
    if (wanted.empty() && mode != kSameUpper && mode != kSameLower) {
      const bool padded = mode == kNotSet && !pads.empty();
      begin = padded ? pads[axis] : 0;
      output = add_dims(full, -begin - (padded ? pads[rank + axis] : 0));
    } else {
      output = wanted.empty() ? mul_dims(input[axis], window.strides[axis]) : wanted[axis];
      const Dim total = is_known(full) && is_known(output) ? std::max<Dim>(full - output, 0) : 0;
      begin = mode == kSameUpper ? total / 2 : total - total / 2;
    }
    if (is_known(output) && output < 0) reject("the pads {} are larger than the output", pads);
  }
  return window;
}

}  // namespace

Shape axis_attribute(const OpContext& ctx, const char* name, size_t rank, Dim least) {
  const std::span<const int64_t> given = ctx.attr_ints(name);
  if (given.empty()) return Shape::filled(rank, least);
  if (given.size() != rank ||
      std::any_of(given.begin(), given.end(), [&](int64_t size) { return size < least || size > INT32_MAX; })) {
    reject("{} is {}: expected {} sizes of {} or more", name, given, rank, least);
  }
  return Shape(given);
}

ConvGeometry conv_geometry(const OpContext& ctx, const Shape& x, const Shape& weights, bool transposed,
                           bool channels_last) {
  if (x.rank() < 3 || x.rank() != weights.rank())
    reject("X is {} and W is {}: expected equal ranks of 3 or more", x, weights);
  const int64_t groups = ctx.attr_int("group");
  if (groups < 1 || groups > INT32_MAX || (is_known(weights[0]) && weights[0] % groups != 0)) {
    reject("group is {}: expected a divisor of the first dimension of W {}", groups, weights);
  }
  const Dim channels = channel_dim(x, channels_last);
  const Dim expected = transposed ? weights[0] : mul_dims(weights[1], groups);
  if (dims_conflict(channels, expected))
    reject("X has {} channels: expected {}, for W {} in {} group(s)", channels, expected, weights, groups);

  Shape kernel = weights.slice(2);
  if (const std::span<const int64_t> stated = ctx.attr_ints("kernel_shape"); !stated.empty()) {
    const Shape checked = axis_attribute(ctx, "kernel_shape", kernel.rank());
    if (shapes_conflict(checked, kernel)) reject("kernel_shape is {}, but W is {}", stated, weights);
    kernel = checked;
  }
  if (kernel.product() == 0) reject("W is {}: expected a filter with at least one tap", weights);
  const Shape input = spatial_dims(x, channels_last);
  return {x[0], channels, transposed ? mul_dims(weights[1], groups) : weights[0], static_cast<size_t>(groups),
          transposed ? transposed_window(ctx, input, kernel) : resolve_window(ctx, input, kernel)};
}

}  // namespace weft
