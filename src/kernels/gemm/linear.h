#pragma once

#include <cstddef>

#include "core/dtype.h"

namespace weft::kernels {

// C = A * W^T + bias, for weights that stay as a checkpoint has them: [n, k], in float32, float16 or bfloat16. They are
// widened a few rows at a time. The other matrices are dense float32, and the bias may be null.
struct Linear {
  size_t m, n, k;
  const float* a;
  const void* weights;
  DType weight_type;
  const float* bias;
  float* c;
};

// Parallel.
void linear(const Linear& problem);

}  // namespace weft::kernels
