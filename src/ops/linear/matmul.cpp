#include <optional>

#include "core/convert.h"
#include "core/parallel.h"
#include "kernels/gemm/gemm.h"
#include "ops/context.h"
#include "ops/fused_activation.h"
#include "ops/linear/epilogue.h"
#include "ops/linear/packed_matrices.h"
#include "ops/linear/product.h"

namespace weft {
namespace {

void multiply_floats(RunContext& ctx, const Tensor& a, const Product& product, FusedEpilogue& epilogue) {
  if (product.result.count() == 0) return;
  std::optional<PackedMatrices> packed_now;
  const PackedMatrices* b = ctx.packed<PackedMatrices>();
  if (b == nullptr) b = &packed_now.emplace(ctx.input(1), transposes_b(ctx));

  // With one B, the stack of A is one tall matrix.
  const bool one_b = product.b_batch.count() == 1;
  const size_t count = one_b ? 1 : product.batch.count();
  const size_t m = static_cast<size_t>(product.m) * (one_b ? product.batch.count() : 1);
  const auto k = static_cast<size_t>(product.k);
  const auto n = static_cast<size_t>(product.n);
  kernels::for_each_product(count, static_cast<double>(m * n) * static_cast<double>(k), [&](size_t i, size_t) {
    kernels::gemm({m, n, k, a.data<float>() + product.matrix_of(product.a_batch, i) * m * k, k,
                   b->matrix(product.matrix_of(product.b_batch, i)), epilogue.target() + i * m * n, n,
                   epilogue.at(i * m * n)});
  });
}

// float64, and integers, which wrap alike whether signed or not.
template <class T>
void multiply_plainly(const Tensor& a, const Tensor& b, const Product& product, Tensor& c) {
  const auto m = static_cast<size_t>(product.m);
  const auto k = static_cast<size_t>(product.k);
  const auto n = static_cast<size_t>(product.n);
  parallel_for(c.count() / n, k * n, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      const T* x = a.data<T>() + (product.matrix_of(product.a_batch, row / m) * m + row % m) * k;
      const T* w = b.data<T>() + product.matrix_of(product.b_batch, row / m) * k * n;
      T* y = c.data<T>() + row * n;
      for (size_t j = 0; j < n; ++j) y[j] = 0;
      for (size_t i = 0; i < k; ++i) {
        for (size_t j = 0; j < n; ++j) y[j] += x[i] * w[i * n + j];
      }
    }
  });
}

void infer_matmul(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(0, 4, kNumberTypes);
  ctx.require_rank(0, 1, kMaxRank);
  ctx.require_rank(1, 1, kMaxRank);
  Shape shape = Shape::unknown_rank();
  if (ctx.shape(0).has_rank() && ctx.shape(1).has_rank()) {
    const Product product(ctx.shape(0), ctx.shape(1), transposes_b(ctx));
    if (dims_conflict(ctx.shape(2).product(), product.n))
      reject("the bias {} does not fit {} columns", ctx.shape(2), product.n);
    shape = FusedEpilogue::result_shape(ctx, product.result);
  }
  ctx.set_output(0, dtype, shape);
}

void run_matmul(RunContext& ctx) {
  const Tensor& a = ctx.input(0);
  const Product product(a.shape(), ctx.input(1).shape(), transposes_b(ctx));
  if (a.dtype() == DType::kFloat64) return multiply_plainly<double>(a, ctx.input(1), product, ctx.output(0));
  if (a.dtype() != DType::kFloat32) return multiply_plainly<uint64_t>(a, ctx.input(1), product, ctx.output(0));
  FusedEpilogue epilogue(ctx, product.result);
  multiply_floats(ctx, a, product, epilogue);
  ctx.set_output(0, epilogue.finish());
}

void infer_gemm(InferContext& ctx) {
  const DType dtype = ctx.require_same_type(0, 3, kNumberTypes);
  ctx.require_rank(0, 2);
  ctx.require_rank(1, 2);
  const bool transposes_a = ctx.attr_flag("transA");
  const Shape a = {ctx.shape(0).dim(transposes_a ? 1 : 0), ctx.shape(0).dim(transposes_a ? 0 : 1)};
  const Shape result = Product(a, {ctx.shape(1).dim(0), ctx.shape(1).dim(1)}, transposes_b(ctx)).result;
  ctx.require_broadcasts_to(2, result);
  ctx.set_output(0, dtype, result);
}

Tensor scaled(RunContext& ctx, const Tensor& x, float factor) {
  if (factor == 1) return x;
  const DType exact = is_in(x.dtype(), kFloatTypes) || factor == __builtin_truncf(factor) ? x.dtype() : DType::kFloat64;
  return convert(ctx.apply("Mul", {convert(x, exact), Tensor::scalar(exact, factor)}), x.dtype());
}

// The common form never gets here, since a pass makes it a weft.MatMul.
void run_gemm(RunContext& ctx) {
  const Tensor a = ctx.attr_flag("transA") ? ctx.apply("Transpose", {ctx.input(0)}) : ctx.input(0);
  const Tensor& b = ctx.input(1);
  Tensor y;
  if (a.dtype() == DType::kFloat32) {
    std::optional<PackedMatrices> packed_now;
    const PackedMatrices* packed = ctx.packed<PackedMatrices>();
    if (packed == nullptr) packed = &packed_now.emplace(b, transposes_b(ctx));
    y = Tensor(DType::kFloat32, ctx.output_type(0).shape);
    kernels::gemm(
        {y.size(0), y.size(1), a.size(1), a.data<float>(), a.size(1), packed->matrix(0), y.data<float>(), y.size(1)});
  } else {
    y = ctx.apply("MatMul", {a, transposes_b(ctx) ? ctx.apply("Transpose", {b}) : b});
  }
  y = scaled(ctx, y, ctx.attr_float("alpha"));
  // As in BLAS, C is not read when beta is 0, so a NaN in it does not spread.
  const float beta = ctx.attr_float("beta");
  ctx.set_output(0, ctx.has_input(2) && beta != 0 ? ctx.apply("Add", {y, scaled(ctx, ctx.input(2), beta)}) : y);
}

constexpr uint8_t kWiden = kWidenHalves | kWidenIntegers;

std::optional<size_t> matmul_channel_axis(const Attributes&, size_t index, size_t rank) {
  return index == 1 ? std::optional(rank - 1) : std::nullopt;
}

std::optional<size_t> gemm_channel_axis(const Attributes& attributes, size_t index, size_t rank) {
  if (index != 1) return std::nullopt;
  return attributes.get_int("transB", 0) == 0 ? rank - 1 : 0;
}

constexpr OpDef kOps[] = {
    {.name = "MatMul",
     .infer = infer_matmul,
     .run = run_matmul,
     .inputs = {2},
     .widen = kWiden,
     .work = Work::kMatrixProduct,
     .weight_channel_axis = matmul_channel_axis,
     .pack = pack_matmul},
    {.name = "Gemm",
     .infer = infer_gemm,
     .run = run_gemm,
     .inputs = {2, 3},
     .attributes = "alpha=1.0 beta=1.0 transA=0 transB=0",
     .widen = kWiden,
     .work = Work::kMatrixProduct,
     .weight_channel_axis = gemm_channel_axis,
     .pack = pack_matmul},
    // activation(A * B + bias + residual), for floats up to 32 bits.
    {.name = "weft.MatMul",
     .infer = infer_matmul,
     .run = run_matmul,
     .inputs = {2, 4},
     .attributes = "transB=0" WEFT_ACTIVATION_ATTRIBUTES,
     .widen = kWiden,
     .work = Work::kMatrixProduct,
     .pack = pack_matmul},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
