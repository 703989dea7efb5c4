#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "ops/context.h"

namespace weft {
namespace {

void infer_det(InferContext& ctx) {
  ctx.require_type(0, kFloatTypes);
  ctx.require_rank(0, 2, kMaxRank);
  const Shape& x = ctx.shape(0);
  if (dims_conflict(x.dim(-1), x.dim(-2))) reject("expected square matrices, got {}", x);
  ctx.set_output(0, ctx.dtype(0), x.has_rank() ? x.slice(0, x.rank() - 2) : x);
}

// Gaussian elimination with partial pivoting, in place.
double determinant(double* matrix, size_t n) {
  double product = 1;
  for (size_t column = 0; column < n; ++column) {
    check_abort();
    double *top = matrix + column * n, *pivot = top;
    for (double* row = top; row != matrix + n * n; row += n) {
      if (std::abs(row[column]) > std::abs(pivot[column]) || std::isnan(row[column])) pivot = row;
    }
    product *= pivot == top ? pivot[column] : -pivot[column];
    if (pivot[column] == 0) continue;
    if (pivot != top) std::swap_ranges(top, top + n, pivot);
    for (double* row = top + n; row != matrix + n * n; row += n) {
      const double factor = row[column] / top[column];
      for (size_t i = column + 1; i < n; ++i) row[i] -= factor * top[i];
    }
  }
  return product;
}

void run_det(RunContext& ctx) {
  Tensor work = ctx.input(0).clone();
  const size_t n = work.size(-1);
  const std::span<double> y = ctx.output(0).span<double>();
  parallel_for(y.size(), n * n + 1, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) y[i] = determinant(work.data<double>() + i * n * n, n);
  });
}

constexpr OpDef kOps[] = {
    {.name = "Det", .infer = infer_det, .run = run_det, .widen = kWidenFloats, .work = Work::kDense}};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
