// CDist: the distance from each row of A to each row of B, as in nearest neighbours and Gaussian processes. It sums
// squared differences, since |a|^2 + |b|^2 - 2 a.b cancels for the close pairs that matter most.
#include <algorithm>

#include "core/parallel.h"
#include "kernels/gemm/matvec.h"
#include "ops/context.h"
#include "ops/expr/idioms.h"

namespace weft {
namespace {

using namespace expr;

// The rows of B that stay in the cache while those of A pass by.
constexpr size_t kBlockRows = 256;

bool takes_root(const OpContext& ctx) { return ctx.attr_choice("metric", "sqeuclidean euclidean") != 0; }

void infer_distances(InferContext& ctx) {
  takes_root(ctx);
  const DType dtype = ctx.require_same_type(0, 2, kFloatTypes);
  ctx.require_rank(0, 2);
  ctx.require_shape(1, {kUnknownDim, ctx.shape(0).dim(1)});
  ctx.set_output(0, dtype, {ctx.shape(0).dim(0), ctx.shape(1).dim(0)});
}

void square_distances(const double* matrix, size_t rows, size_t columns, const double* x, double* y) {
  for (size_t i = 0; i < rows; ++i, matrix += columns) {
    double sum = 0;
    for (size_t j = 0; j < columns; ++j) sum += (matrix[j] - x[j]) * (matrix[j] - x[j]);
    y[i] = sum;
  }
}

void run_distances(RunContext& ctx) {
  const Tensor &a = ctx.input(0), &b = ctx.input(1);
  const size_t a_rows = a.size(0), b_rows = b.size(0), columns = a.size(1);
  Tensor squares(a.dtype(), ctx.output_type(0).shape);
  const size_t cost = std::min(kBlockRows, b_rows) * columns;
  parallel_for(ceil_div(b_rows, kBlockRows) * a_rows, cost, [&](size_t begin, size_t end) {
    for (size_t item = begin; item < end; ++item) {
      const size_t row = item % a_rows, first = item / a_rows * kBlockRows;
      const size_t count = std::min(kBlockRows, b_rows - first);
      if (a.dtype() == DType::kFloat32) {
        kernels::square_distances(b.data<float>() + first * columns, columns, count, columns,
                                  a.data<float>() + row * columns, squares.data<float>() + row * b_rows + first);
      } else {
        square_distances(b.data<double>() + first * columns, count, columns, a.data<double>() + row * columns,
                         squares.data<double>() + row * b_rows + first);
      }
    }
  });
  ctx.set_output(0, takes_root(ctx) ? ctx.apply("Sqrt", {squares}) : squares);
}

void expand_distances(Expansion& e) {
  const Var differences = unsqueeze(widen(e.input(0)), {1}) - widen(e.input(1));
  const char* norm = takes_root(e.op_context()) ? "ReduceL2" : "ReduceSumSquare";
  e.set(0, op(norm, {differences, ints({2})}, {{"keepdims", 0}}));
}

constexpr OpDef kOps[] = {
    {.name = "com.microsoft.CDist",
     .infer = infer_distances,
     .run = run_distances,
     .inputs = {2},
     .attributes = "metric=sqeuclidean",
     .widen = kWidenHalves,
     .work = Work::kDense,
     .expand = expand_distances},
};
const OpRegistration kRegistered(kOps);

}  // namespace
}  // namespace weft
