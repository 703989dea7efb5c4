#pragma once

#include "ops/context.h"

// The sliding window that convolution and pooling share.
#define WEFT_WINDOW_ATTRIBUTES "auto_pad=NOTSET dilations kernel_shape pads strides"

namespace weft {

// One entry per spatial axis in each list. Sizes and automatic pads are kUnknownDim where the input's size is.
struct Window {
  Shape input, output;
  Shape kernel, strides, dilations;
  Shape pads_begin, pads_end;
};

// Which window may reach past the end of the padded input.
enum class Overhang : uint8_t {
  kNone,   // A convolution's.
  kFirst,  // A pool's, if the input is smaller than the window.
  kLast,   // A pool's with ceil_mode, so that no element is left out.
};

// Reads and checks WEFT_WINDOW_ATTRIBUTES. `input` and `kernel` are the spatial sizes, and must have ranks.
Window resolve_window(const OpContext& ctx, const Shape& input, const Shape& kernel,
                      Overhang overhang = Overhang::kNone);

// Operators of the `weft` domain may take [N, spatial..., C] in place of [N, C, spatial...], which their attribute
// `channels_last` says. The shape must have a rank of at least 2.
Shape spatial_dims(const Shape& shape, bool channels_last);
Dim channel_dim(const Shape& shape, bool channels_last);
Shape image_shape(Dim batch, Dim channels, const Shape& spatial, bool channels_last);

// Transposed copies, or views where the order of the elements is the same.
Tensor to_channels_last(const Tensor& tensor);
Tensor to_channels_first(const Tensor& tensor);

}  // namespace weft
