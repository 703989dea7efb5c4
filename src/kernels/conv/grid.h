#pragma once

#include <cstddef>

#include "core/limits.h"

namespace weft::kernels {

// The pixels that a convolution computes, as a box with a step along each axis in its input and in its output.
struct PixelGrid {
  size_t rank = 0;
  size_t sizes[kMaxRank], input_steps[kMaxRank], output_steps[kMaxRank];

  void add_axis(size_t size, size_t input_step, size_t output_step) {
    sizes[rank] = size;
    input_steps[rank] = input_step;
    output_steps[rank++] = output_step;
  }

  // As GatheredRows::locate.
  void locate(size_t first, size_t count, size_t* input_offsets, size_t* output_offsets) const;
};

}  // namespace weft::kernels
