#pragma once

#include <cstddef>
#include <span>

#include "core/function_ref.h"
#include "kernels/elementwise/activation.h"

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
// The same for columns [first, end) of C. Some columns beside those may be written too.
void gemm_columns(const Gemm& problem, size_t first, size_t end);

// Rows of A and C that lie anywhere, each row of A in pieces. This is convolution with no im2col buffer: a row is an
// output pixel, and a piece is the input under one tap of the filter.
struct GatheredRows {
  // Writes where `count` rows from `first` on begin, in floats from Gemm::a and from Gemm::c. Called from any thread.
  FunctionRef<void(size_t first, size_t count, size_t* a_offsets, size_t* c_offsets)> locate;
  // Where each piece begins within a row of A. They have equal lengths, which add up to Gemm::k.
  std::span<const size_t> pieces;
};

// As gemm, but with the strides ignored.
void gemm(const Gemm& problem, const GatheredRows& rows);

// Calls body(index) for `count` independent products of about `cost` multiplications each. Many or small ones are
// spread over the threads; a few large ones run in turn, so that each can use them all.
void for_each_product(size_t count, double cost, FunctionRef<void(size_t index, size_t thread)> body);

}  // namespace weft::kernels
