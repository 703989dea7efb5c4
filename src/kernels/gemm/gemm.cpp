#include "kernels/gemm/gemm.h"

#include <algorithm>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/gemm/gemm_tiles.h"

namespace weft::kernels {
namespace {

// The part of A that a block reads over kMostDepth stays in the second-level cache while the panels pass by.
constexpr size_t kBlockFloats = 64 * 1024;
constexpr size_t kMostRows = 42 * kRowMultiple;
constexpr size_t kFewRows = 64;
// Multiplications in a task: enough to be worth handing over, and few enough for an abort to be heard.
constexpr double kLeastTaskCost = 1 << 16;
constexpr double kMostTaskCost = 1 << 27;
constexpr size_t kTasksPerThread = 6;

constexpr float kNoBias[kWideStrip] = {};

// The size of each of the fewest equal parts that are at most `most`, as a multiple of `multiple`.
size_t even_part(size_t total, size_t most, size_t multiple) {
  return round_up(ceil_div(total, ceil_div(total, most)), multiple);
}

struct Block {
  size_t first_row, rows, first_panel, end_panel;
};

void fill_without_product(const Gemm& p, const Block& block, const size_t* c_offsets) {
  const Epilogue& epilogue = p.epilogue;
  for (size_t i = 0; i < block.rows; ++i) {
    for (size_t j = panel_start(block.first_panel, p.n); j < panel_start(block.end_panel, p.n); ++j) {
      p.c[c_offsets[i] + j] = (epilogue.bias != nullptr ? epilogue.bias[j] : 0) +
                              (epilogue.residual != nullptr ? epilogue.residual[c_offsets[i] + j] : 0);
    }
  }
}

void multiply_panels(const Gemm& p, const Block& block, Strip& strip, size_t first_k, bool add_residual, bool narrow) {
  for (size_t panel = block.first_panel; panel < block.end_panel;) {
    const size_t column = panel_start(panel, p.n);
    const bool wide = block.rows == 1 && panel + kWidePanels <= block.end_panel &&
                      panel_start(panel + kWidePanels, p.n) == column + kWideStrip;
    panel += wide ? kWidePanels : 1;
    strip.columns = panel_start(panel, p.n) - column;
    strip.b = p.packed_b + column * p.k + first_k * (wide ? kPanelWidth : round_up<size_t>(strip.columns, 4));
    strip.c = p.c + column;
    strip.bias = p.epilogue.bias != nullptr ? p.epilogue.bias + column : kNoBias;
    strip.residual = add_residual ? p.epilogue.residual + column : nullptr;
    narrow ? multiply_narrow(strip) : multiply_strip(strip);
  }
}

void multiply_block(const Gemm& p, const GatheredRows& rows, const Block& block) {
  size_t a_offsets[kMostRows];
  size_t c_offsets[kMostRows];
  rows.locate(block.first_row, block.rows, a_offsets, c_offsets);
  const Activation& activation = p.epilogue.activation;
  const bool clamps = activation.kind == Activation::Kind::kClamp && p.k > 0;

  // A pass over K takes several short pieces, or part of a long one.
  const size_t length = p.k == 0 ? 0 : p.k / rows.pieces.size();
  // The residual is added last, so that small products are not rounded against it. If it is C itself and K takes
  // several passes, though, it has to be the start of the sum.
  const bool starts_from_c = p.epilogue.residual == p.c && p.k > kMostDepth;
  if (p.k == 0 || (starts_from_c && p.epilogue.bias != nullptr)) fill_without_product(p, block, c_offsets);
  // With few rows the time goes to fetching B, which is quickest in long runs.
  const bool narrow = is_narrow(p.n, length);
  const size_t depth = block.rows <= kFewRows && !narrow ? kBlockFloats / block.rows : kMostDepth;
  const size_t most_length = p.k == 0 ? 0 : even_part(length, depth, 1);
  const size_t most_pieces = p.k == 0 ? 0 : even_part(rows.pieces.size(), std::max<size_t>(depth / length, 1), 1);

  Strip strip = {.rows = block.rows,
                 .a_offsets = a_offsets,
                 .panel_stride = kPanelWidth * p.k,
                 .c_offsets = c_offsets,
                 .low = activation.alpha,
                 .high = activation.beta};
  for (size_t k = 0; k < p.k;) {
    const size_t piece = k / length;
    strip.a = p.a + k % length;
    strip.pieces = &rows.pieces[piece];
    strip.piece_count = std::min(most_pieces, rows.pieces.size() - piece);
    strip.piece_length = std::min(most_length, length - k % length);
    strip.accumulate = k > 0 || starts_from_c;
    const size_t next = k + strip.piece_count * strip.piece_length;
    strip.clamp = clamps && next == p.k;
    multiply_panels(p, block, strip, k, next == p.k && p.epilogue.residual != nullptr && !starts_from_c, narrow);
    k = next;
  }

  if (clamps || activation.kind == Activation::Kind::kNone) return;
  const size_t column = panel_start(block.first_panel, p.n);
  const size_t width = panel_start(block.end_panel, p.n) - column;
  for (size_t i = 0, count = 0; i < block.rows; i += count) {
    for (count = 1; i + count < block.rows && c_offsets[i + count] == c_offsets[i] + count * width;) ++count;
    float* c = p.c + c_offsets[i] + column;
    activate(activation, c, c, count * width);
  }
}

}  // namespace

void gemm(const Gemm& p, const GatheredRows& rows) {
  if (p.m == 0 || p.n == 0) return;
  const size_t depth = std::clamp<size_t>(p.k, 1, kMostDepth);
  const size_t panels = ceil_div(p.n, kPanelWidth);
  size_t most_rows = std::min(kBlockFloats / depth, kMostRows) / kRowMultiple * kRowMultiple;
  size_t row_blocks = ceil_div(p.m, most_rows);

  // Split the columns first: that costs only another read of A from cache, where more row blocks read B again.
  const double cost = static_cast<double>(p.m) * static_cast<double>(p.n) * static_cast<double>(p.k);
  const size_t threads = thread_count();
  const double for_threads =
      threads == 1 ? 1 : std::min<double>(cost / kLeastTaskCost, static_cast<double>(threads * kTasksPerThread));
  const auto wanted = static_cast<size_t>(std::clamp(std::max(for_threads, cost / kMostTaskCost), 1.0, 1e6));
  const size_t most_blocks = std::min(ceil_div(wanted, row_blocks), ceil_div<size_t>(panels, 4));
  const size_t block_panels = round_up<size_t>(ceil_div(panels, most_blocks), p.m == 1 ? kWidePanels : 1);
  const size_t column_blocks = ceil_div(panels, block_panels);
  if (row_blocks * column_blocks < wanted) {
    most_rows =
        std::min(most_rows, round_up(std::max(p.m / ceil_div(wanted, column_blocks), 2 * kRowMultiple), kRowMultiple));
  }
  const size_t block_rows = even_part(p.m, most_rows, kRowMultiple);
  row_blocks = ceil_div(p.m, block_rows);

  parallel_tasks(row_blocks * column_blocks, [&](size_t task, size_t) {
    const size_t row = task / column_blocks * block_rows;
    const size_t panel = task % column_blocks * block_panels;
    multiply_block(p, rows, {row, std::min(block_rows, p.m - row), panel, std::min(panel + block_panels, panels)});
  });
}

void gemm(const Gemm& p) {
  static constexpr size_t kWholeRow[] = {0};
  const auto locate = [&](size_t first, size_t count, size_t* a_offsets, size_t* c_offsets) {
    for (size_t i = 0; i < count; ++i) {
      a_offsets[i] = (first + i) * p.a_stride;
      c_offsets[i] = (first + i) * p.c_stride;
    }
  };
  gemm(p, {locate, kWholeRow});
}

void for_each_product(size_t count, double cost, FunctionRef<void(size_t, size_t)> body) {
  const size_t threads = thread_count();
  if (count < threads * kTasksPerThread && cost >= kLeastTaskCost * static_cast<double>(threads * kTasksPerThread)) {
    for (size_t index = 0; index < count; ++index) body(index, 0);
    return;
  }
  parallel_for(count, static_cast<size_t>(std::min(cost / 4 + 64, 1e9)), [&](size_t begin, size_t end, size_t thread) {
    for (size_t index = begin; index < end; ++index) body(index, thread);
  });
}

}  // namespace weft::kernels
