// weft.GatheredMatMul(A, B, indices), which a fusion makes: GatherElements along the last axis of A * B, in float32.
// Neighbouring rows often pick from a narrow band of columns, as with relative positions, and only that is computed.
#include <algorithm>
#include <optional>

#include "core/parallel.h"
#include "kernels/gemm/gemm.h"
#include "kernels/movement/gather.h"
#include "ops/linear/packed_matrices.h"
#include "ops/linear/product.h"
#include "ops/movement/positions.h"

namespace weft {
namespace {

// Fewer rows would have a narrower band, but would fetch B more often.
constexpr size_t kBlockRows = 24;

void infer_gathered_matmul(InferContext& ctx) {
  ctx.require_same_type(0, 2, types(DType::kFloat32));
  ctx.require_rank(0, 2, kMaxRank);
  ctx.require_rank(1, 2, kMaxRank);
  if (ctx.shape(0).has_rank() && ctx.shape(1).has_rank()) {
    check_element_indices(ctx, 2, Product(ctx.shape(0), ctx.shape(1), transposes_b(ctx)).result, -1);
  }
  ctx.set_output(0, DType::kFloat32, ctx.shape(2));
}

// The product that matrix `index` of the indices picks from. Their stack may be smaller along any axis.
size_t product_of(const Shape& indices, const Shape& batch, size_t index) {
  size_t product = 0;
  for (size_t axis = batch.rank(); axis-- > 0;) {
    const size_t size = to_size(indices[axis]);
    product += index % size * batch.count(axis + 1);
    index /= size;
  }
  return product;
}

void run_gathered_matmul(RunContext& ctx) {
  const Tensor &a = ctx.input(0), &indices = ctx.input(2);
  const Shape& shape = indices.shape();
  const Product product(a.shape(), ctx.input(1).shape(), transposes_b(ctx));
  const Tensor columns = row_positions(indices, indices.count(), product.result, shape.rank() - 1, shape.rank());
  float* const y = ctx.output(0).data<float>();
  if (indices.count() == 0) return;
  std::optional<PackedMatrices> packed_now;
  const PackedMatrices* b = ctx.packed<PackedMatrices>();
  if (b == nullptr) b = &packed_now.emplace(ctx.input(1), transposes_b(ctx));

  const size_t m = to_size(product.m), k = to_size(product.k), n = to_size(product.n);
  const size_t rows = shape.size(-2), picks = shape.size(-1);
  const size_t block_rows = std::min(rows, kBlockRows), blocks = ceil_div(rows, block_rows);
  const Scratch scratch = Scratch::of<float>(checked_mul(static_cast<int64_t>(block_rows), product.n));
  const double cost = static_cast<double>(block_rows * n) * static_cast<double>(k);
  kernels::for_each_product(shape.count(0, shape.rank() - 2) * blocks, cost, [&](size_t task, size_t thread) {
    const size_t matrix = task / blocks, first_row = task % blocks * block_rows;
    const size_t count = std::min(block_rows, rows - first_row), offset = (matrix * rows + first_row) * picks;
    const std::span<const uint32_t> picked = columns.span<uint32_t>().subspan(offset, count * picks);
    const auto [first, last] = kernels::position_bounds(picked);
    const size_t index = product_of(shape, product.batch, matrix);
    float* const c = scratch.get<float>(thread);
    kernels::gemm_columns(
        {count, n, k, a.data<float>() + (product.matrix_of(product.a_batch, index) * m + first_row) * k, k,
         b->matrix(product.matrix_of(product.b_batch, index)), c, n},
        first, last + 1);
    for (size_t row = 0; row < count; ++row) {
      kernels::gather_rows(c + row * n, y + offset + row * picks, picked.subspan(row * picks, picks), 1, n,
                           sizeof(float));
    }
  });
}

constexpr OpDef kOps[] = {
    {.name = "weft.GatheredMatMul",
     .infer = infer_gathered_matmul,
     .run = run_gathered_matmul,
     .inputs = {3},
     .attributes = "transB=0",
     .work = Work::kMatrixProduct,
     .pack = pack_matmul},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
