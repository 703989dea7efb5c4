#include "kernels/gemm/linear.h"

#include <algorithm>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/elementwise/cast.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/matvec.h"
#include "kernels/simd/half.h"

namespace weft::kernels {
namespace {

using namespace simd;

// Rows of the weights in a task: a whole number of the GEMM's panels, and of cache lines of the result.
constexpr size_t kSlabRows = 48;
// Up to this many rows of A, packing the weights would cost more than it saves.
constexpr size_t kMostDirectRows = 3;

// y[i] = weights[i] . x. The rows are read one by one, in the order in which memory has them.
template <class Widener>
[[gnu::noinline]] void dot_halves(const uint16_t* weights, size_t rows, size_t k, const float* x, float* y) {
  constexpr size_t kLoads = 4;
  const Widener widen;
  for (; rows > 0; --rows, ++y) {
    f32x4 sums[kLoads] = {};
    const float* a = x;
    for (const float* end = x + k / (8 * kLoads) * (8 * kLoads); a != end;) {
      WEFT_UNROLL for (size_t i = 0; i < kLoads; ++i) {
        f32x4 w[2];
        load_eight(weights + 8 * i, widen, w);
        pin(sums[i] = madd(w[1], load(a + 8 * i + 4), madd(w[0], load(a + 8 * i), sums[i])));
        if (fence(weights, i)) return;
      }
      pin(a += 8 * kLoads);
      pin(weights += 8 * kLoads);
    }
    float sum = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; a != x + k; ++a, ++weights) sum += widen_one(*weights, widen) * *a;
    *y = sum;
  }
}

void multiply_directly(const Linear& p, const void* weights, size_t first, size_t count) {
  const auto dot = p.weight_type == DType::kFloat16 ? dot_halves<HalfWidener> : dot_halves<BfloatWidener>;
  for (size_t row = 0; row < p.m; ++row) {
    float* y = p.c + row * p.n + first;
    if (p.weight_type == DType::kFloat32) {
      dot_rows(static_cast<const float*>(weights), p.k, count, p.k, p.a + row * p.k, y);
    } else {
      dot(static_cast<const uint16_t*>(weights), count, p.k, p.a + row * p.k, y);
    }
    for (size_t i = 0; p.bias != nullptr && i < count; ++i) y[i] += p.bias[first + i];
  }
}

// `scratch` has room for two slabs.
void multiply_packed(const Linear& p, const void* weights, size_t first, size_t count, float* scratch) {
  if (p.weight_type != DType::kFloat32) {
    float* wide = scratch + kSlabRows * p.k;
    find_cast_loop(p.weight_type, DType::kFloat32)(weights, wide, count * p.k);
    weights = wide;
  }
  pack_b(static_cast<const float*>(weights), 1, p.k, p.k, count, scratch);
  gemm({p.m, count, p.k, p.a, p.k, scratch, p.c + first, p.n, {.bias = p.bias != nullptr ? p.bias + first : nullptr}});
}

}  // namespace

void linear(const Linear& p) {
  const bool is_direct = p.m <= kMostDirectRows;
  const Scratch scratch = Scratch::of<float>(is_direct ? 0 : checked_mul(2 * kSlabRows, p.k));
  const int64_t cost = checked_mul(p.m + 1, checked_mul(kSlabRows / 4, p.k));
  parallel_for(ceil_div(p.n, kSlabRows), to_size(std::min<int64_t>(cost, 1 << 24)),
               [&](size_t begin, size_t end, size_t thread) {
                 for (size_t first = begin * kSlabRows; first < end * kSlabRows; first += kSlabRows) {
                   const void* slab = static_cast<const std::byte*>(p.weights) + first * p.k * width_of(p.weight_type);
                   const size_t count = std::min(kSlabRows, p.n - first);
                   is_direct ? multiply_directly(p, slab, first, count)
                             : multiply_packed(p, slab, first, count, scratch.get<float>(thread));
                 }
               });
}

void transposed_linear(const TransposedLinear& p) {
  constexpr size_t kRowsAtOnce = 192;
  const Buffer rows = Buffer::of<float>(checked_mul(kRowsAtOnce, p.k));
  const Buffer packed = Buffer::of<float>(static_cast<int64_t>(packed_b_size(kRowsAtOnce, p.k)));
  for (size_t first = 0; first < p.n; first += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, p.n - first);
    parallel_for(count, 4 * p.k, [&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; ++row) p.read_row(first + row, rows.data<float>() + row * p.k);
    });
    pack_b(rows.data<float>(), p.k, 1, count, p.k, packed.data<float>());
    gemm({p.m, p.k, count, p.a + first, p.n, packed.data<float>(), p.c, p.k, {.residual = first > 0 ? p.c : nullptr}});
  }
}

}  // namespace weft::kernels
