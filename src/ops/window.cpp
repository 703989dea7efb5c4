#include "ops/window.h"

#include <algorithm>

#include "kernels/movement/copy.h"

namespace weft {
namespace {

enum AutoPad : uint8_t { kExplicit, kValid, kSameUpper, kSameLower };

// A position plus a stride or a kernel's extent then still fits a 32-bit ptrdiff_t, so kernels need no checks.
constexpr int64_t kMaxExtent = (int64_t{1} << 30) - 1;

void require_small(int64_t value, const char* what) {
  if (value > kMaxExtent) fail(ErrorCode::kLimit, "{} of {} is past the limit of {}", what, value, kMaxExtent);
}

// Empty if the attribute is absent.
std::span<const int64_t> read_list(const OpContext& ctx, const char* name, size_t length, int64_t least) {
  const auto values = ctx.attr_ints(name);
  if (!values.empty() && values.size() != length) reject("expected {} values in {}, got {}", length, name, values);
  for (const int64_t value : values) {
    if (value < least) reject("expected {} of at least {}, got {}", name, least, values);
    require_small(value, name);
  }
  return values;
}

Shape list_or(std::span<const int64_t> values, size_t rank, Dim fallback) {
  return values.empty() ? Shape::filled(rank, fallback) : Shape(values);
}

void pad_to_same(Window& w, size_t axis, Dim extent, bool extra_at_end) {
  const Dim input = w.input[axis], stride = w.strides[axis];
  w.pads_begin[axis] = w.pads_end[axis] = kUnknownDim;
  if (stride == 1) w.output[axis] = input;
  if (!is_known(input)) return;
  w.output[axis] = ceil_div(input, stride);
  if (!is_known(extent)) return;
  const Dim total = std::max<Dim>(0, (w.output[axis] - 1) * stride + extent - input);
  w.pads_begin[axis] = extra_at_end ? total / 2 : total - total / 2;
  w.pads_end[axis] = total - w.pads_begin[axis];
}

Dim count_positions(const Window& w, size_t axis, Dim extent, Overhang overhang) {
  const Dim input = w.input[axis], stride = w.strides[axis], pads = w.pads_begin[axis] + w.pads_end[axis];
  if (!is_known(extent)) return kUnknownDim;
  if (!is_known(input)) return stride == 1 && pads == extent - 1 ? input : kUnknownDim;
  const Dim slack = input + pads - extent;
  if (slack < 0 && input == 0) return 0;
  // The division rounds towards zero, as in onnxruntime and in ONNX's shape inference. So a window that is too large by
  // less than a stride has one position, and by less than two strides none.
  const Dim last = overhang == Overhang::kLast ? ceil_div(slack, stride) : slack / stride;
  if (overhang == Overhang::kNone ? slack < 0 : last < -1) {
    reject("a kernel {} with dilations {} does not fit the spatial sizes {} padded by {} and {}", w.kernel, w.dilations,
           w.input, w.pads_begin, w.pads_end);
  }
  const bool last_starts_in_padding = overhang == Overhang::kLast && last * stride >= input + w.pads_begin[axis];
  return last_starts_in_padding ? last : last + 1;
}

// [N, rows, columns] becomes [N, columns, rows], under the given shape.
Tensor swap_inner_axes(const Tensor& tensor, const Shape& shape, Dim rows) {
  if (tensor.count() == 0) return tensor.view(shape);
  const size_t columns = tensor.shape().count(1) / to_size(rows);
  if (rows == 1 || columns == 1) return tensor.view(shape);
  Tensor result(tensor.dtype(), shape);
  kernels::transpose(tensor.data(), result.data(), tensor.size(0), to_size(rows), columns, width_of(tensor.dtype()));
  return result;
}

}  // namespace

Window resolve_window(const OpContext& ctx, const Shape& input, const Shape& kernel, Overhang overhang) {
  const size_t rank = input.rank();
  if (kernel.rank() != rank) reject("the kernel {} does not have the rank of the spatial sizes {}", kernel, input);
  const Shape declared = list_or(read_list(ctx, "kernel_shape", rank, 1), rank, kUnknownDim);
  if (shapes_conflict(declared, kernel)) reject("kernel_shape is {}, but the weights have {}", declared, kernel);
  const bool has_auto_pad = !ctx.attributes().get_string("auto_pad", "").empty();
  const int auto_pad = has_auto_pad ? ctx.attr_choice("auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER") : kExplicit;
  const auto pads = auto_pad == kExplicit ? read_list(ctx, "pads", 2 * rank, 0) : std::span<const int64_t>();

  Window w{.input = input,
           .output = Shape::filled(rank, kUnknownDim),
           .kernel = kernel,
           .strides = list_or(read_list(ctx, "strides", rank, 1), rank, 1),
           .dilations = list_or(read_list(ctx, "dilations", rank, 1), rank, 1),
           .pads_begin = list_or(pads.first(pads.size() / 2), rank, 0),
           .pads_end = list_or(pads.last(pads.size() / 2), rank, 0)};
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim taps = w.kernel[axis] = merge_dims(kernel[axis], declared[axis]);
    Dim extent = kUnknownDim;
    if (is_known(taps)) {
      if (taps < 1) reject("the kernel {} is empty", kernel);
      extent = checked_add(checked_mul(taps - 1, w.dilations[axis]), 1);
    }
    // Unknown dimensions are negative, and so pass.
    require_small(extent, "a dilated kernel");
    require_small(add_dims(input[axis], w.pads_begin[axis] + w.pads_end[axis]), "a padded size");
    if (auto_pad >= kSameUpper) {
      pad_to_same(w, axis, extent, auto_pad == kSameUpper);
    } else {
      w.output[axis] = count_positions(w, axis, extent, overhang);
    }
  }
  return w;
}

Shape spatial_dims(const Shape& shape, bool channels_last) {
  return channels_last ? shape.slice(1, shape.rank() - 1) : shape.slice(2);
}

Dim channel_dim(const Shape& shape, bool channels_last) { return shape.dim(channels_last ? -1 : 1); }

Shape image_shape(Dim batch, Dim channels, const Shape& spatial, bool channels_last) {
  Shape shape{batch};
  shape.append(spatial.dims());
  shape.insert(channels_last ? shape.rank() : 1, channels);
  return shape;
}

Tensor to_channels_last(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  return swap_inner_axes(tensor, image_shape(shape[0], shape[1], spatial_dims(shape, false), true), shape[1]);
}

Tensor to_channels_first(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const Shape spatial = spatial_dims(shape, true);
  return swap_inner_axes(tensor, image_shape(shape[0], shape.dim(-1), spatial, false), spatial.product());
}

}  // namespace weft
