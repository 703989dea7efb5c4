#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::kernels {

// y[o][i][c] is the sum over t < taps of weights[i][t] * x[o][indices[i][t]][c]. A tap of weight zero is not read.
template <class T>
struct Resample {
  const T* x;  // [outer, length, inner]
  T* y;        // [outer, outputs, inner]
  size_t outer, length, inner;
  size_t outputs, taps;
  const uint32_t* indices;
  const T* weights;
};

// Parallel.
void resample(const Resample<float>& problem);

// GridSample's common case: bilinear, with zeros or the border outside.
struct BilinearGrid {
  const float* points;  // Pairs of x and y, each from -1 to 1 across the image.
  size_t count;
  uint32_t width, height;  // At most kMaxBilinearLength.
  bool align_corners, repeat_border;
};

inline constexpr uint32_t kMaxBilinearLength = 1 << 20;

// Writes four taps for each point. Parallel.
void find_bilinear_taps(const BilinearGrid& grid, uint32_t* indices, float* weights);

}  // namespace weft::kernels
