#pragma once

#include <cstddef>

// The two steps of a normalisation in float32, on the calling thread.
namespace weft::kernels {

struct Moments {
  float mean;
  float variance;
};

// Sums deviations, not raw squares, so that values far from zero keep their variance. `n` may not be zero.
Moments moments(const float* x, size_t n);
// The moments about zero, for RMS normalisation: the mean is taken to be 0.
Moments moments_about_zero(const float* x, size_t n);

// y[i] = (x[i] - mean) * factor * scale[i] + bias[i]. `bias` may be null, and `y` may be `x`.
void normalize_row(const float* x, float* y, size_t n, float mean, float factor, const float* scale, const float* bias);
// y[i] = (x[i] - mean) * scale + bias
void normalize_channel(const float* x, float* y, size_t n, float mean, float scale, float bias);

}  // namespace weft::kernels
