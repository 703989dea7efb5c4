#include "ops/linear/product.h"

#include "ops/linear/packed_matrices.h"

namespace weft {

Product::Product(const Shape& a, const Shape& b, bool b_transposed)
    : m(a.rank() > 1 ? a.dim(-2) : 1),
      k(a.dim(-1)),
      n(b.rank() > 1 ? b.dim(b_transposed ? -2 : -1) : 1),
      a_batch(a.slice(0, a.rank() > 1 ? a.rank() - 2 : 0)),
      b_batch(b.slice(0, b.rank() > 1 ? b.rank() - 2 : 0)) {
  if (dims_conflict(k, b.dim(b.rank() == 1 || b_transposed ? -1 : -2))) {
    reject("cannot multiply A {} by B {}: expected B to have {} {}, one per column of A", a, b, k,
           b_transposed ? "columns" : "rows");
  }
  result = batch = broadcast_shapes(a_batch, b_batch);
  if (a.rank() > 1) result.push_back(m);
  if (b.rank() > 1) result.push_back(n);
}

size_t Product::matrix_of(const Shape& own, size_t index) const {
  size_t matrix = 0;
  size_t stride = 1;
  for (int64_t axis = -1; -axis <= static_cast<int64_t>(own.rank()); --axis) {
    if (own.size(axis) > 1) matrix += index % batch.size(axis) * stride;
    index /= batch.size(axis);
    stride *= own.size(axis);
  }
  return matrix;
}

bool transposes_b(const OpContext& ctx) { return ctx.attributes().get_int("transB", 0) != 0; }

void pack_matmul(PackContext& ctx) {
  const Tensor* b = ctx.constant(1);
  if (b != nullptr && b->dtype() == DType::kFloat32)
    ctx.set_packed(std::make_unique<PackedMatrices>(*b, transposes_b(ctx)), {1});
}

}  // namespace weft
