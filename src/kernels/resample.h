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

}  // namespace weft::kernels
