#pragma once

#include "ops/context.h"

namespace weft {

// The right operand of a product, float32 [..., k, n] or if transposed [..., n, k], in the form that the GEMM reads.
class PackedMatrices final : public Packed {
 public:
  PackedMatrices(const Tensor& b, bool transposed);

  const float* matrix(size_t index) const { return buffer_.data<float>() + index * size_; }
  Tensor unpack(size_t input) const override;

 private:
  size_t k_stride() const { return transposed_ ? 1 : n_; }
  size_t n_stride() const { return transposed_ ? k_ : 1; }

  Shape shape_;
  bool transposed_;
  size_t k_, n_, count_, size_;
  Buffer buffer_;
};

}  // namespace weft
