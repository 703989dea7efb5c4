#include "kernels/quantized/rounding.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/elementwise/cast.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/matvec.h"
#include "kernels/simd/integer.h"

namespace weft::kernels {
namespace {

using namespace simd;

// The scales that are tried put the extremes this many steps beyond the ends of the grid. With 8 bits that gains
// nothing.
constexpr float kOvershoots[] = {0, -0.8F, -0.4F, 0.3F, 0.6F, 1, 1.5F};

struct Step {
  float scale, zero;
};

struct Range {
  float low, high;
};

Range range_of(const Grid& grid) {
  const auto count = static_cast<float>(1 << grid.bits);
  return grid.has_zero_points ? Range{0, count - 1} : Range{-count / 2, count / 2 - 1};
}

// Rounds weights to a whole number of steps from the zero point.
class Rounder {
 public:
  Rounder(Step step, Range range)
      : inverse_(splat(step.scale == 0 ? 0 : 1 / step.scale)),
        low_(splat(range.low - step.zero)),
        high_(splat(range.high - step.zero)) {}

  WEFT_INLINE i32x4 operator()(f32x4 x) const {
    return round_small(clamp(x * inverse_, low_, high_), splat(kRoundingBias));
  }

 private:
  f32x4 inverse_, low_, high_;
};

WEFT_INLINE f32x4 load_from(std::span<const float> x, size_t i) {
  return i + 4 <= x.size() ? load(&x[i]) : load_partial(&x[i], x.size() - i);
}

// They include zero, and are NaN unless all are finite.
Range extremes_of(std::span<const float> x) {
  f32x4 highest = {}, lowest = {}, zeros = {};
  for (size_t i = 0; i < x.size(); i += 4) {
    const f32x4 v = load_from(x, i);
    highest = max(highest, v);
    lowest = min(lowest, v);
    zeros += v * 0;
  }
  return {sum_lanes(zeros) - max_lanes(-lowest), sum_lanes(zeros) + max_lanes(highest)};
}

Step spanning(Range extremes, const Grid& grid, float overshoot) {
  const Range range = range_of(grid);
  if (grid.has_zero_points) {
    const float scale = (extremes.high - extremes.low) / (range.high + overshoot);
    const float zero = std::nearbyint((range.high - (extremes.high + extremes.low) / scale) / 2);
    return {scale, std::clamp(zero, range.low, range.high)};
  }
  // The negative end is a step further out, so the extreme goes there whatever its sign.
  return {(extremes.high >= -extremes.low ? extremes.high : extremes.low) / (range.low - overshoot), 0};
}

Step best_step(std::span<const float> x, std::span<const float> importance, const Grid& grid) {
  const Range extremes = extremes_of(x);
  const float largest = std::max(extremes.high, -extremes.low);
  Step best = {largest / range_of(grid).high, 0};
  if (grid.bits == 8 || !(largest > 0)) return best;
  float best_gain = 0;
  for (const float overshoot : kOvershoots) {
    const Step step = spanning(extremes, grid, overshoot);
    const Rounder round(step, range_of(grid));
    f32x4 products = {}, squares = {};
    for (size_t i = 0; i < x.size(); i += 4) {
      const f32x4 v = load_from(x, i), steps = to_float(round(v)), weighted = steps * load_from(importance, i);
      products += weighted * v;
      squares += weighted * steps;
    }
    // For these quants, least squares give the scale, and by how much it lowers the error.
    const float scale = sum_lanes(products) / sum_lanes(squares), gain = scale * sum_lanes(products);
    if (!(gain > best_gain)) continue;
    best_gain = gain;
    best = {scale, step.zero};
  }
  return best;
}

Step step_at(const RoundedMatrix& matrix, size_t row, size_t column) {
  const size_t block = row * matrix.blocks() + column / matrix.grid.block;
  return {matrix.scales[block], static_cast<float>(matrix.zeros[block])};
}

// Calls `visit(row, first column, length)`.
void for_each_block(const RoundedMatrix& matrix, FunctionRef<void(size_t, size_t, size_t)> visit) {
  parallel_for(matrix.rows, 4 * matrix.length, [&](size_t begin, size_t end) {
    for (size_t row = begin; row < end; ++row) {
      for (size_t first = 0; first < matrix.length; first += matrix.grid.block) {
        visit(row, first, std::min(matrix.grid.block, matrix.length - first));
      }
    }
  });
}

// Columns that are rounded before a product passes their errors on to the rest, or rows of a factor made together.
constexpr size_t kBatch = 64;

// Replaces the lower triangle of a positive definite matrix by L, where the matrix is L L^T.
[[clang::minsize]] void factorize(float* matrix, size_t n) {
  const auto fill = [=](size_t row, size_t first, size_t end) {
    float* own = matrix + row * n;
    for (size_t column = first; column < end; ++column) {
      const float* other = matrix + column * n;
      float known = 0;
      if (column > 0) dot_rows(other, n, 1, column, own, &known);
      const float rest = own[column] - known;
      // Rounding must not make a pivot vanish.
      own[column] = column < row ? rest / other[column] : std::sqrt(std::max(rest, 1e-4F * own[column]));
    }
  };
  for (size_t first = 0; first < n; first += kBatch) {
    const size_t end = std::min(first + kBatch, n);
    for (size_t row = first; row < end; ++row) fill(row, first, row + 1);
    parallel_for(n - end, kBatch * end, [&](size_t begin, size_t stop) {
      for (size_t row = end + begin; row < end + stop; ++row) fill(row, first, end);
    });
  }
}

// Puts the columns in the order of their inputs' strength, which it returns. Row j of `moments` then holds how much of
// column j's error each earlier column must make up for.
[[clang::minsize]] std::vector<uint32_t> find_feedback(float* moments, size_t n) {
  // A share of the mean is added to the diagonal, for the directions that the samples happen to lack.
  constexpr float kDamping = 0.03F;
  std::vector<uint32_t> order(n);
  std::vector<float> strengths(n);
  for (size_t i = 0; i < n; ++i) strengths[i] = moments[i * n + i];
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t i) { return strengths[i]; });
  const float mean = std::accumulate(strengths.begin(), strengths.end(), 0.0F) / static_cast<float>(n);

  // Permuting each row, transposing and permuting again takes no second matrix.
  for (const bool is_first : {true, false}) {
    for (size_t i = 0; i < n; ++i) {
      std::copy_n(moments + i * n, n, strengths.begin());
      for (size_t j = 0; j < n; ++j) moments[i * n + j] = strengths[order[j]];
    }
    for (size_t i = 0; is_first && i < n; ++i) {
      for (size_t j = 0; j < i; ++j) std::swap(moments[i * n + j], moments[j * n + i]);
    }
  }
  for (size_t i = 0; i < n; ++i) moments[i * n + i] += mean > 0 ? kDamping * mean : 1;
  factorize(moments, n);
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = 0; j < i; ++j) moments[i * n + j] /= moments[j * n + j];
  }
  return order;
}

}  // namespace

void choose_scales(const float* weights, const float* importance, const RoundedMatrix& matrix) {
  CastLoop* const to_half = find_cast_loop(DType::kFloat32, DType::kFloat16);
  CastLoop* const from_half = find_cast_loop(DType::kFloat16, DType::kFloat32);
  for_each_block(matrix, [&](size_t row, size_t first, size_t count) {
    Step step = best_step({weights + row * matrix.length + first, count}, {importance + first, count}, matrix.grid);
    if (uint16_t half = 0; matrix.grid.has_half_scales) {
      to_half(&step.scale, &half, 1);
      from_half(&half, &step.scale, 1);
    }
    const size_t block = row * matrix.blocks() + first / matrix.grid.block;
    matrix.scales[block] = step.scale;
    matrix.zeros[block] = static_cast<int8_t>(step.zero);
  });
}

void round_to_nearest(const float* weights, const RoundedMatrix& matrix) {
  for_each_block(matrix, [&](size_t row, size_t first, size_t count) {
    const Step step = step_at(matrix, row, first);
    const Rounder round(step, range_of(matrix.grid));
    const size_t start = row * matrix.length + first;
    for (size_t i = 0; i < count; i += 4) {
      const i32x4 quants = round(load_from({weights + start, count}, i)) + static_cast<int32_t>(step.zero);
      const i16x8 halves = narrow(quants, quants);
      const i8x16 bytes = narrow(halves, halves);
      if (i + 4 <= count) {
        __builtin_memcpy(matrix.quants + start + i, &bytes, 4);
      } else {
        for (size_t lane = 0; i + lane < count; ++lane) matrix.quants[start + i + lane] = bytes[lane];
      }
    }
  });
}

// A row's squared error is |e L|^2, where the moments are L L^T. Its term j has only the errors from column j on. So
// the columns are rounded from the last, and each aims to cancel what the later ones have left in its term.
void round_for_inputs(const float* weights, float* moments, const RoundedMatrix& matrix) {
  const size_t n = matrix.length;
  const std::vector<uint32_t> order = find_feedback(moments, n);
  const Buffer corrections = Buffer::of<float>(checked_mul(matrix.rows, n));
  const Buffer errors = Buffer::of<float>(checked_mul(matrix.rows, kBatch));
  const Buffer packed = Buffer::of<float>(static_cast<int64_t>(packed_b_size(kBatch, n)));
  std::fill_n(corrections.data<float>(), matrix.rows * n, 0);
  const Range range = range_of(matrix.grid);
  for (size_t end = n; end > 0;) {
    const size_t first = (end - 1) / kBatch * kBatch;
    parallel_for(matrix.rows, kBatch * kBatch, [&](size_t begin, size_t stop) {
      for (size_t row = begin; row < stop; ++row) {
        float* correction = corrections.data<float>() + row * n;
        for (size_t j = end; j-- > first;) {
          const size_t at = row * n + order[j];
          const Step step = step_at(matrix, row, order[j]);
          const int32_t steps = Rounder(step, range)(splat(weights[at] + correction[j]))[0];
          const float error = weights[at] - static_cast<float>(steps) * step.scale;
          matrix.quants[at] = static_cast<int8_t>(steps + static_cast<int32_t>(step.zero));
          errors.data<float>()[row * kBatch + j - first] = error;
          size_t i = first;
          for (; i + 4 <= j; i += 4) store(correction + i, load(correction + i) + load(moments + j * n + i) * error);
          for (; i < j; ++i) correction[i] += moments[j * n + i] * error;
        }
      }
    });
    if (first == 0) break;
    pack_b(moments + first * n, n, 1, end - first, first, packed.data<float>());
    gemm({matrix.rows,
          first,
          end - first,
          errors.data<float>(),
          kBatch,
          packed.data<float>(),
          corrections.data<float>(),
          n,
          {.residual = corrections.data<float>()}});
    end = first;
  }
}

void widen_rounded(const RoundedMatrix& matrix, float* weights) {
  for_each_block(matrix, [&](size_t row, size_t first, size_t count) {
    const Step step = step_at(matrix, row, first);
    const size_t start = row * matrix.length + first;
    for (size_t i = start; i < start + count; ++i) {
      weights[i] = (static_cast<float>(matrix.quants[i]) - step.zero) * step.scale;
    }
  });
}

}  // namespace weft::kernels
