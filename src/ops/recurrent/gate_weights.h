#pragma once

#include "ops/context.h"

namespace weft {

// A recurrent operator's W or R, [directions, rows, depth], ready to multiply by. The rows of a direction form two
// parts that are used apart, because a GRU's candidate waits for its reset gate. The second may be empty.
class GateWeights {
 public:
  GateWeights() = default;
  GateWeights(const Tensor& weights, size_t rows_in_first_part);

  Tensor unpack() const;

  // y = x * transpose(part) + bias + residual, for `count` dense rows of x. The bias and the residual may be null, and
  // the residual may be y.
  template <class T>
  struct Product {
    size_t direction, part;
    const T* x;
    size_t count;
    T* y;
    size_t y_stride;
    const T* bias;
    const T* residual;
  };
  void multiply(const Product<float>& product) const;
  void multiply(const Product<double>& product) const;

 private:
  size_t rows_in(size_t part) const { return part == 0 ? split_ : shape_.size(1) - split_; }
  size_t plain_offset(size_t direction, size_t part) const;
  size_t packed_offset(size_t direction, size_t part) const;

  Tensor data_;  // float32 is packed for the GEMM; float64 is as it came.
  Shape shape_;
  size_t split_ = 0;
};

}  // namespace weft
