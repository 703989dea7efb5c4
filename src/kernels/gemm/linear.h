#pragma once

#include <cstddef>

#include "core/dtype.h"
#include "core/function_ref.h"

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

// C = A * W, where W is [n, k] and is widened a few rows at a time.
struct TransposedLinear {
  size_t m, n, k;
  const float* a;
  FunctionRef<void(size_t row, float* target)> read_row;  // Called from any thread.
  float* c;
};

// Parallel.
void transposed_linear(const TransposedLinear& problem);

}  // namespace weft::kernels
