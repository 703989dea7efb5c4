#pragma once

#include <cstddef>

// The two steps of a normalisation in float32, on the calling thread.
namespace weft::kernels {

struct Moments {
  float mean;
  float variance;
};

// Joins samples by Chan's rule.
class JoinedMoments {
 public:
  // `squares` is the sum of the sample's squared deviations from its `mean`.
  void add(size_t count, float mean, float squares) {
    const double gap = mean - mean_, share = static_cast<double>(count) / (count_ + static_cast<double>(count));
    squares_ += squares + gap * gap * count_ * share;
    mean_ += gap * share;
    count_ += static_cast<double>(count);
  }
  Moments moments() const { return {static_cast<float>(mean_), static_cast<float>(squares_ / count_)}; }

 private:
  double count_ = 0, mean_ = 0, squares_ = 0;
};

// Sums deviations, not raw squares, so that values far from zero keep their variance. `n` may not be zero.
Moments moments(const float* x, size_t n);
// The moments about zero, for RMS normalisation: the mean is taken to be 0.
Moments moments_about_zero(const float* x, size_t n);

// For each column of dense [rows, columns], its mean and the sum of its squared deviations. `rows` may not be zero, and
// should be few enough to sum accurately in float32.
void column_moments(const float* x, size_t rows, size_t columns, float* means, float* squares);

// y[i] = (x[i] - mean) * factor * scale[i] + bias[i]. `bias` may be null, and `y` may be `x`.
void normalize_row(const float* x, float* y, size_t n, float mean, float factor, const float* scale, const float* bias);
// y[i] = (x[i] - mean) * scale + bias
void normalize_channel(const float* x, float* y, size_t n, float mean, float scale, float bias);

}  // namespace weft::kernels
