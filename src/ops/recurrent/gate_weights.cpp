#include "ops/recurrent/gate_weights.h"

#include "core/parallel.h"
#include "kernels/gemm/gemm.h"

namespace weft {

GateWeights::GateWeights(const Tensor& weights, size_t rows_in_first_part)
    : data_(weights), shape_(weights.shape()), split_(rows_in_first_part) {
  if (weights.dtype() != DType::kFloat32) return;
  const size_t directions = shape_.size(0), depth = shape_.size(2);
  data_ = Tensor(DType::kFloat32, {static_cast<Dim>(packed_offset(directions, 0))});
  for (size_t i = 0; i < 2 * directions; ++i) {
    kernels::pack_b(weights.data<float>() + plain_offset(i / 2, i % 2), 1, depth, depth, rows_in(i % 2),
                    data_.data<float>() + packed_offset(i / 2, i % 2));
  }
}

Tensor GateWeights::unpack() const {
  if (data_.dtype() != DType::kFloat32) return data_;
  Tensor weights(DType::kFloat32, shape_);
  const size_t depth = shape_.size(2);
  for (size_t i = 0; i < 2 * shape_.size(0); ++i) {
    kernels::unpack_b(data_.data<float>() + packed_offset(i / 2, i % 2), depth, rows_in(i % 2),
                      weights.data<float>() + plain_offset(i / 2, i % 2), 1, depth);
  }
  return weights;
}

size_t GateWeights::plain_offset(size_t direction, size_t part) const {
  return (direction * shape_.size(1) + part * split_) * shape_.size(2);
}

size_t GateWeights::packed_offset(size_t direction, size_t part) const {
  const size_t depth = shape_.size(2);
  return (direction + part) * kernels::packed_b_size(depth, rows_in(0)) +
         direction * kernels::packed_b_size(depth, rows_in(1));
}

void GateWeights::multiply(const Product<float>& p) const {
  const size_t depth = shape_.size(2);
  kernels::gemm({.m = p.count,
                 .n = rows_in(p.part),
                 .k = depth,
                 .a = p.x,
                 .a_stride = depth,
                 .packed_b = data_.data<float>() + packed_offset(p.direction, p.part),
                 .c = p.y,
                 .c_stride = p.y_stride,
                 .epilogue = {.bias = p.bias, .residual = p.residual}});
}

void GateWeights::multiply(const Product<double>& p) const {
  const size_t depth = shape_.size(2), rows = rows_in(p.part);
  const double* weights = data_.data<double>() + plain_offset(p.direction, p.part);
  parallel_for(p.count * rows, 2 * depth, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const size_t row = i % rows, at = i / rows * p.y_stride + row;
      const double *x = p.x + i / rows * depth, *w = weights + row * depth;
      double sum = (p.bias == nullptr ? 0 : p.bias[row]) + (p.residual == nullptr ? 0 : p.residual[at]);
      for (size_t k = 0; k < depth; ++k) sum += x[k] * w[k];
      p.y[at] = sum;
    }
  });
}

}  // namespace weft
