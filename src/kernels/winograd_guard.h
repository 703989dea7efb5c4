#pragma once

#include <algorithm>
#include <cstddef>

#include "core/buffer.h"
#include "kernels/convolution.h"

// Winograd's algorithm mixes all the inputs of a tile into each of its outputs, and relies on most of them cancelling.
// What is left of them is rounding error. That is harmless where the tile's pixels are of like size. Beside a patch of
// zeros, an outlier or a NaN it is not, so such tiles are left to the direct algorithm.
namespace weft::kernels {

// One float for each pixel of the input: the sum of its channels' magnitudes, each times its gain. Parallel.
Buffer pixel_magnitudes(const Convolution& conv, const float* gains);

// Decides on one tile, from the magnitudes of its input pixels and from their sum under each of its outputs.
class TileRange {
 public:
  void add_pixel(float magnitude) {
    largest_pixel_ = std::max(largest_pixel_, magnitude);
    total_ += magnitude;
  }
  void add_window(float magnitude) { least_window_ = std::min(least_window_, magnitude); }

  // A NaN makes the total NaN, and so fails.
  bool is_even() const { return total_ < kMostTotal && largest_pixel_ <= kMostRatio * least_window_; }

 private:
  // Photographs and speech stay below 1.5 in every layer of ResNet-50 and Piper.
  static constexpr float kMostRatio = 2;
  // Below this no transform overflows, given the limits on the weights and gains.
  static constexpr float kMostTotal = 0x1p60F;

  float largest_pixel_ = 0, total_ = 0, least_window_ = kMostTotal;
};

}  // namespace weft::kernels
