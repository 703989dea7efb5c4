#pragma once

#include "ops/window.h"

namespace weft {

// The shapes of a convolution, checked against each other. Dimensions may be unknown.
struct ConvGeometry {
  Dim batch, input_channels, output_channels;
  size_t groups;
  Window window;
};

// Both shapes must have ranks.
ConvGeometry conv_geometry(const OpContext& ctx, const Shape& x, const Shape& weights, bool transposed,
                           bool channels_last = false);

// The attribute, or `least` for each axis if it is absent. Throws unless it has `rank` sizes of `least` or more.
Shape axis_attribute(const OpContext& ctx, const char* name, size_t rank, Dim least = 1);

}  // namespace weft
