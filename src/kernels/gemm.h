#pragma once

#include <cstddef>

#include "kernels/activation.h"

// C = epilogue(A * B) in float32. B is packed into panels; the rows of A are read where they lie. Each element of C is
// summed in one fixed order, whatever the split into tiles and threads.
namespace weft::kernels {

// Floats that a packed [k, n] matrix takes.
size_t packed_b_size(size_t k, size_t n);
// Packs B, whose element (i, j) is b[i * k_stride + j * n_stride]. Parallel.
void pack_b(const float* b, size_t k_stride, size_t n_stride, size_t k, size_t n, float* packed);
void unpack_b(const float* packed, size_t k, size_t n, float* b, size_t k_stride, size_t n_stride);

// C = activation(bias + residual + A * B)
struct Epilogue {
  const float* bias = nullptr;      // One per column.
  const float* residual = nullptr;  // Laid out like C, and may be C itself.
  Activation activation;
};

struct Gemm {
  size_t m, n, k;
  const float* a;
  size_t a_stride;  // Floats from one row to the next.
  const float* packed_b;
  float* c;
  size_t c_stride;
  Epilogue epilogue = {};
};

// Parallel, unless called from a parallel body. Allocates nothing.
void gemm(const Gemm& problem);

}  // namespace weft::kernels
