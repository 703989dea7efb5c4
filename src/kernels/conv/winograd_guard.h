#pragma once

#include <cstddef>

#include "core/buffer.h"
#include "kernels/conv/convolution.h"
#include "kernels/simd/simd.h"

// Winograd's algorithm mixes all the inputs of a tile into each of its outputs, and relies on most of them cancelling.
// What is left of them is rounding error. That is harmless where the tile's pixels are of like size. Beside a patch of
// zeros, an outlier or a NaN it is not, so such tiles are left to the direct algorithm.
namespace weft::kernels {

// One float for each pixel of the input: the sum of its channels' magnitudes, each times its gain. Parallel.
Buffer pixel_magnitudes(const Convolution& conv, const float* gains);

// Decides on one tile, from the magnitudes of its input pixels and from their sum under each of its outputs. It takes
// vectors, whose minimum and maximum need no branch.
class TileRange {
 public:
  // A pixel may be added more than once.
  WEFT_INLINE void add_pixels(simd::f32x4 magnitudes) {
    largest_pixel_ = simd::max(largest_pixel_, magnitudes);
    total_ += magnitudes;
  }
  // Only the first `count` are outputs.
  WEFT_INLINE void add_windows(simd::f32x4 magnitudes, size_t count) {
    const simd::i32x4 is_output = simd::i32x4{0, 1, 2, 3} < static_cast<int32_t>(count);
    least_window_ = simd::min(least_window_, simd::select(is_output, magnitudes, least_window_));
  }

  // A NaN makes the total NaN, and so fails.
  WEFT_INLINE bool is_even() const {
    return simd::sum_lanes(total_) < kMostTotal &&
           simd::max_lanes(largest_pixel_) <= -kMostRatio * simd::max_lanes(-least_window_);
  }

 private:
  // Photographs and speech stay below 1.5 in every layer of ResNet-50 and Piper.
  static constexpr float kMostRatio = 2;
  // Below this no transform overflows, given the limits on the weights and gains.
  static constexpr float kMostTotal = 0x1p60F;

  simd::f32x4 largest_pixel_ = {}, total_ = {}, least_window_ = simd::splat(kMostTotal);
};

}  // namespace weft::kernels
