#include "ops/linear/packed_matrices.h"

#include "kernels/gemm/gemm.h"

namespace weft {

PackedMatrices::PackedMatrices(const Tensor& b, bool transposed)
    : shape_(b.shape()),
      transposed_(transposed),
      k_(b.rank() == 1 ? b.size(0) : b.size(transposed ? -1 : -2)),
      n_(b.rank() == 1 ? 1 : b.size(transposed ? -2 : -1)),
      count_(b.rank() == 1 ? 1 : shape_.count(0, b.rank() - 2)),
      size_(kernels::packed_b_size(k_, n_)),
      buffer_(Buffer::of<float>(checked_mul(static_cast<int64_t>(count_), static_cast<int64_t>(size_)))) {
  kernels::for_each_product(count_, 4.0 * static_cast<double>(size_), [&](size_t i, size_t) {
    kernels::pack_b(b.data<float>() + i * k_ * n_, k_stride(), n_stride(), k_, n_, buffer_.data<float>() + i * size_);
  });
}

Tensor PackedMatrices::unpack(size_t) const {
  Tensor b(DType::kFloat32, shape_);
  for (size_t i = 0; i < count_; ++i) {
    kernels::unpack_b(matrix(i), k_, n_, b.data<float>() + i * k_ * n_, k_stride(), n_stride());
  }
  return b;
}

}  // namespace weft
