#include "kernels/reduction/reduce.h"

#include <algorithm>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/simd/math.h"

namespace weft::kernels {
namespace {

using namespace simd;

// A long axis is reduced in pieces, and then their results are. That bounds the rounding error and feeds the threads.
constexpr size_t kRowPiece = 2048;
constexpr size_t kColumnPiece = 128;
constexpr size_t kColumnBlock = 512;

template <Reduction R>
constexpr float kIdentity = R == Reduction::kMax   ? -kInfinity
                            : R == Reduction::kMin ? kInfinity
                                                   : static_cast<float>(R == Reduction::kProduct);

template <Reduction R>
WEFT_INLINE f32x4 accumulate(f32x4 total, f32x4 x) {
  if constexpr (R == Reduction::kSum) return total + x;
  if constexpr (R == Reduction::kSumOfMagnitudes) return total + abs(x);
  if constexpr (R == Reduction::kSumOfSquares) return madd(x, x, total);
  if constexpr (R == Reduction::kProduct) return total * x;
  // All ones is a NaN.
  return as<f32x4>(as<i32x4>(R == Reduction::kMax ? max(total, x) : min(total, x)) | (x != x));
}

template <Reduction R>
float reduce_row(const float* x, size_t n) {
  constexpr Reduction kJoin = continuation_of(R);
  f32x4 a = constant<kIdentity<R>>();
  if (n >= 16) {
    f32x4 b = a, c = a, d = a;
    for (; n >= 16; n -= 16, x += 16) {
      a = accumulate<R>(a, load(x));
      b = accumulate<R>(b, load(x + 4));
      c = accumulate<R>(c, load(x + 8));
      d = accumulate<R>(d, load(x + 12));
    }
    a = accumulate<kJoin>(accumulate<kJoin>(a, b), accumulate<kJoin>(c, d));
  }
  for (; n >= 4; n -= 4, x += 4) a = accumulate<R>(a, load(x));
  if (n != 0) a = accumulate<R>(a, load_partial(x, n, kIdentity<R>));
  a = accumulate<kJoin>(a, __builtin_shufflevector(a, a, 2, 3, 0, 1));
  return accumulate<kJoin>(a, __builtin_shufflevector(a, a, 1, 0, 3, 2))[0];
}

// Sixteen rows at a time: few enough for the processor to prefetch each, and enough to make the totals' traffic small.
template <Reduction R>
void reduce_columns(const float* x, float* y, size_t rows, size_t columns, size_t stride) {
  constexpr size_t kRows = 16;
  for (size_t row = 0; row < rows; row += kRows, x += kRows * stride) {
    const size_t end = std::min(kRows, rows - row) * stride;
    const f32x4 identity = constant<kIdentity<R>>();
    size_t c = 0;
    for (; c + 16 <= columns; c += 16) {
      f32x4 totals[4];
#pragma unroll
      for (size_t i = 0; i < 4; ++i) totals[i] = row == 0 ? identity : load(y + c + 4 * i);
      for (size_t r = 0; r < end; r += stride) {
#pragma unroll
        for (size_t i = 0; i < 4; ++i) totals[i] = accumulate<R>(totals[i], load(x + r + c + 4 * i));
      }
#pragma unroll
      for (size_t i = 0; i < 4; ++i) store(y + c + 4 * i, totals[i]);
    }
    for (; c < columns; ++c) {
      f32x4 total = row == 0 ? identity : splat(y[c]);
      for (size_t r = 0; r < end; r += stride) total = accumulate<R>(total, splat(x[r + c]));
      y[c] = total[0];
    }
    if (rows - row <= kRows) break;
  }
}

struct Loops {
  float (*row)(const float* x, size_t n);
  void (*columns)(const float* x, float* y, size_t rows, size_t columns, size_t stride);
};

template <Reduction R>
constexpr Loops kLoopsOf = {reduce_row<R>, reduce_columns<R>};

constexpr Loops kLoops[] = {kLoopsOf<Reduction::kSum>,          kLoopsOf<Reduction::kSumOfMagnitudes>,
                            kLoopsOf<Reduction::kSumOfSquares>, kLoopsOf<Reduction::kProduct>,
                            kLoopsOf<Reduction::kMax>,          kLoopsOf<Reduction::kMin>};

// [outer, length, inner] becomes [outer, ceil(length / piece), inner].
void reduce_pieces(const Loops& loops, const float* x, float* y, AxisSplit split, size_t piece) {
  const auto [outer, length, inner] = split;
  const size_t pieces = ceil_div(length, piece), blocks = ceil_div(inner, kColumnBlock);
  const size_t cost = std::min(piece, length) * std::min(inner, kColumnBlock) / 2 + 8;
  parallel_for(outer * pieces * blocks, cost, [&](size_t begin, size_t end) {
    for (size_t task = begin; task < end; ++task) {
      const size_t line = blocks == 1 ? task : task / blocks, column = (task - line * blocks) * kColumnBlock;
      const size_t batch = pieces == 1 ? line : line / pieces, start = (line - batch * pieces) * piece;
      const float* source = x + (batch * length + start) * inner + column;
      const size_t rows = std::min(piece, length - start);
      if (inner == 1) {
        y[line] = loops.row(source, rows);
      } else {
        loops.columns(source, y + line * inner + column, rows, std::min(kColumnBlock, inner - column), inner);
      }
    }
  });
}

WEFT_INLINE i32x4 is_same_value(f32x4 a, f32x4 b) { return (a == b) | ((a != a) & (b != b)); }

[[gnu::noinline]] size_t find_value(const float* x, size_t n, float value, bool last) {
  const f32x4 wanted = splat(value);
  size_t i = 0;
  if (last) {
    for (i = n - 1; is_same_value(splat(x[i]), wanted)[0] == 0;) --i;
    return i;
  }
  while (i + 4 <= n && __builtin_reduce_or(is_same_value(load(x + i), wanted) != 0) == 0) i += 4;
  while (is_same_value(splat(x[i]), wanted)[0] == 0) ++i;
  return i;
}

constexpr size_t kArgBlock = 64;

[[gnu::noinline]] void arg_columns(const float* x, int64_t* y, size_t rows, size_t columns, size_t stride,
                                   ArgOptions options) {
  f32x4 bests[kArgBlock / 4];
  u32x4 indices[kArgBlock / 4];
  const f32x4 sign = splat(options.smallest ? -1.0f : 1.0f);
  for (size_t step = 0; step < rows; ++step) {
    // The last extreme is the first one from the end.
    const size_t row = options.last ? rows - 1 - step : step;
    const u32x4 index = splat(static_cast<uint32_t>(row));
    for (size_t c = 0; c < columns; c += 4) {
      const float* p = x + row * stride + c;
      const f32x4 v = sign * (c + 4 <= columns ? load(p) : load_partial(p, columns - c));
      if (step == 0) {
        bests[c / 4] = v;
        indices[c / 4] = index;
        continue;
      }
      const f32x4 best = bests[c / 4];
      const i32x4 stays = (v <= best) | (best != best);
      bests[c / 4] = select(stays, best, v);
      indices[c / 4] = select(stays, indices[c / 4], index);
    }
  }
  for (size_t c = 0; c < columns; ++c) y[c] = indices[c / 4][c % 4];
}

}  // namespace

[[clang::minsize]] void reduce(Reduction reduction, const float* x, float* y, AxisSplit split) {
  const size_t piece = split.inner == 1 ? kRowPiece : kColumnPiece;
  const Loops& loops = kLoops[static_cast<size_t>(reduction)];
  if (split.length <= piece) return reduce_pieces(loops, x, y, split, piece);
  const AxisSplit rest = {split.outer, ceil_div(split.length, piece), split.inner};
  const size_t count = rest.outer * rest.length * rest.inner;
  const Buffer partial = Buffer::of<float>(static_cast<int64_t>(count));
  reduce_pieces(loops, x, partial.data<float>(), split, piece);
  reduce(continuation_of(reduction), partial.data<float>(), y, rest);
}

void arg_extreme(const float* x, int64_t* y, AxisSplit split, ArgOptions options) {
  const auto [outer, length, inner] = split;
  const size_t blocks = ceil_div(inner, kArgBlock);
  const Loops& loops = kLoops[static_cast<size_t>(options.smallest ? Reduction::kMin : Reduction::kMax)];
  parallel_for(outer * blocks, length * std::min(inner, kArgBlock) + 8, [&](size_t begin, size_t end) {
    for (size_t task = begin; task < end; ++task) {
      const size_t batch = task / blocks, column = task % blocks * kArgBlock;
      const float* source = x + batch * length * inner + column;
      if (inner == 1) {
        y[batch] = static_cast<int64_t>(find_value(source, length, loops.row(source, length), options.last));
      } else {
        arg_columns(source, y + batch * inner + column, length, std::min(kArgBlock, inner - column), inner, options);
      }
    }
  });
}

}  // namespace weft::kernels
