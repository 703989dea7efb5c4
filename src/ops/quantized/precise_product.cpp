// block_gemm does not round whole numbers that fit in 16 bits. So each row is multiplied as two: a whole number of
// units for each element, and what is left over, whose rounding is too small to matter.
#include "ops/quantized/precise_product.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/parallel.h"

namespace weft {
namespace {

// Returns the unit. It is a power of two, so that both parts are exact.
float split_row(const float* row, size_t k, float* wholes, float* rests) {
  constexpr int kWholeBits = 13;
  float largest = std::ldexp(std::numeric_limits<float>::min(), kWholeBits);
  for (size_t i = 0; i < k; ++i) {
    if (std::isfinite(row[i])) largest = std::max(largest, std::abs(row[i]));
  }
  const float unit = std::ldexp(1.0F, std::ilogb(largest) - kWholeBits);
  const float inverse = 1 / unit;
  for (size_t i = 0; i < k; ++i) {
    wholes[i] = std::isfinite(row[i]) ? std::trunc(row[i] * inverse) : 0;
    rests[i] = row[i] - wholes[i] * unit;
  }
  return unit;
}

}  // namespace

void multiply_precisely(const Tensor& a, const kernels::BlockWeights& weights, const float* bias, Tensor& y) {
  const size_t m = a.size(0), k = a.size(1), n = weights.quants.columns;
  Tensor units(DType::kFloat32, {a.shape()[0]});
  Tensor parts(DType::kFloat32, {a.shape()[0], 2, a.shape()[1]});
  parallel_for(m, 8 * k, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      float* wholes = parts.data<float>() + 2 * row * k;
      units.data<float>()[row] = split_row(a.data<float>() + row * k, k, wholes, wholes + k);
    }
  });

  Tensor products(DType::kFloat32, {a.shape()[0], 2, static_cast<Dim>(n)});
  kernels::block_gemm({.m = 2 * m, .k = k, .a = parts.data<float>(), .c = products.data<float>()}, weights);
  parallel_for(m, 4 * n, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      const float* of_wholes = products.data<float>() + 2 * row * n;
      const float* of_rests = of_wholes + n;
      const float unit = units.data<float>()[row];
      float* target = y.data<float>() + row * n;
      for (size_t i = 0; i < n; ++i) target[i] = of_wholes[i] * unit + of_rests[i] + (bias != nullptr ? bias[i] : 0);
    }
  });
}

}  // namespace weft
