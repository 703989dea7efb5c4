#pragma once

#include "core/tensor.h"
#include "kernels/quantized/block_gemm.h"

namespace weft {

// y = a * weights + bias, for a float32 matrix `a` and an optional bias. It takes twice the work of block_gemm, and
// keeps float32's precision where that rounds `a` to 16 bits.
void multiply_precisely(const Tensor& a, const kernels::BlockWeights& weights, const float* bias, Tensor& y);

}  // namespace weft
