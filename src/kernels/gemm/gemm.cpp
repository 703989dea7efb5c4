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
// A smaller B is likely to be in the cache already.
constexpr size_t kLeastPrefetchedFloats = 64 * 1024;
// Over less of K, a strip is too short to repay prefetching, or a call for each of its spare rows.
constexpr size_t kDeepStrip = 128;
// Multiplications in a task: enough to be worth handing over, and few enough for an abort to be heard.
constexpr double kLeastTaskCost = 1 << 16;
constexpr double kMostTaskCost = 1 << 27;
constexpr size_t kTasksPerThread = 6;

constexpr float kNoBias[std::max(kFusedForm.wide_columns(), kUnfusedForm.wide_columns())] = {};

// The size of each of the fewest equal parts that are at most `most`, as a multiple of `multiple`.
size_t even_part(size_t total, size_t most, size_t multiple) {
  return round_up(ceil_div(total, ceil_div(total, most)), multiple);
}

struct Block {
  size_t first_row, rows, first_panel, end_panel;
};

// Where the rows of a block begin.
struct RowOffsets {
  size_t a[kMostRows], c[kMostRows];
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

// Rows that do not fill a tile have too few sums to keep the multipliers busy, so each takes several panels at once.
size_t spare_rows(size_t rows) { return rows <= kFewRows ? rows % panel_form.tile_rows : 0; }

void multiply_panels(const Gemm& p, const Block& block, const RowOffsets& offsets, Strip& strip, size_t first_k,
                     bool add_residual, bool narrow) {
  const bool deep = strip.piece_count * strip.piece_length >= kDeepStrip;
  const bool prefetches = deep && p.k * p.n >= kLeastPrefetchedFloats;
  const auto are_whole = [&](size_t panel, size_t count) {
    return panel + count <= block.end_panel && panel_start(panel + count, p.n) == (panel + count) * panel_form.width;
  };
  const auto multiply = [&](size_t first_row, size_t rows, size_t panel, size_t panels) {
    const size_t column = panel_start(panel, p.n);
    strip.rows = rows;
    strip.a_offsets = offsets.a + first_row;
    strip.c_offsets = offsets.c + first_row;
    strip.columns = panel_start(panel + panels, p.n) - column;
    strip.b = p.packed_b + column * p.k + first_k * std::min(panel_form.width, round_up<size_t>(strip.columns, 4));
    strip.next_b = prefetches && are_whole(panel, 2) ? strip.b + strip.panel_stride : nullptr;
    strip.c = p.c + column;
    strip.bias = p.epilogue.bias != nullptr ? p.epilogue.bias + column : kNoBias;
    strip.residual = add_residual ? p.epilogue.residual + column : nullptr;
    narrow ? multiply_narrow(strip) : multiply_strip(strip);
  };

  size_t panel = block.first_panel;
  const size_t wide = panel_form.wide_panels();
  const size_t tiled = deep || block.rows == 1 ? block.rows - spare_rows(block.rows) : block.rows;
  // Whichever goes first fetches B. A wide strip does that faster than tiles that are too few to prefetch.
  const size_t early_end = tiled < panel_form.least_prefetching_rows() ? block.rows : tiled;
  for (; tiled < block.rows && are_whole(panel, wide); panel += wide) {
    for (size_t row = tiled; row < early_end; ++row) multiply(row, 1, panel, wide);
    for (size_t i = 0; i < wide && tiled > 0; ++i) multiply(0, tiled, panel + i, 1);
    for (size_t row = early_end; row < block.rows; ++row) multiply(row, 1, panel, wide);
  }
  for (; panel < block.end_panel; ++panel) multiply(0, block.rows, panel, 1);
}

void multiply_block(const Gemm& p, const GatheredRows& rows, const Block& block) {
  RowOffsets offsets;
  rows.locate(block.first_row, block.rows, offsets.a, offsets.c);
  const Activation& activation = p.epilogue.activation;
  const bool clamps = activation.kind == Activation::Kind::kClamp && p.k > 0;

  // A pass over K takes several short pieces, or part of a long one.
  const size_t length = p.k == 0 ? 0 : p.k / rows.pieces.size();
  // The residual is added last, so that small products are not rounded against it. If it is C itself and K takes
  // several passes, though, it has to be the start of the sum.
  const bool starts_from_c = p.epilogue.residual == p.c && p.k > kMostDepth;
  if (p.k == 0 || (starts_from_c && p.epilogue.bias != nullptr)) fill_without_product(p, block, offsets.c);
  // With few rows the time goes to fetching B, which is quickest in long runs.
  const bool narrow = is_narrow(p.n, length);
  const size_t depth = block.rows <= kFewRows && !narrow ? kBlockFloats / block.rows : kMostDepth;
  const size_t most_length = p.k == 0 ? 0 : even_part(length, depth, 1);
  const size_t most_pieces = p.k == 0 ? 0 : even_part(rows.pieces.size(), std::max<size_t>(depth / length, 1), 1);

  Strip strip = {.panel_stride = panel_form.width * p.k, .low = activation.alpha, .high = activation.beta};
  for (size_t k = 0; k < p.k;) {
    const size_t piece = k / length;
    strip.a = p.a + k % length;
    strip.pieces = &rows.pieces[piece];
    strip.piece_count = std::min(most_pieces, rows.pieces.size() - piece);
    strip.piece_length = std::min(most_length, length - k % length);
    strip.accumulate = k > 0 || starts_from_c;
    const size_t next = k + strip.piece_count * strip.piece_length;
    strip.clamp = clamps && next == p.k;
    multiply_panels(p, block, offsets, strip, k, next == p.k && p.epilogue.residual != nullptr && !starts_from_c,
                    narrow);
    k = next;
  }

  if (clamps || activation.kind == Activation::Kind::kNone) return;
  const size_t column = panel_start(block.first_panel, p.n);
  const size_t width = panel_start(block.end_panel, p.n) - column;
  for (size_t i = 0, count = 0; i < block.rows; i += count) {
    for (count = 1; i + count < block.rows && offsets.c[i + count] == offsets.c[i] + count * width;) ++count;
    float* c = p.c + offsets.c[i] + column;
    activate(activation, c, c, count * width);
  }
}

void multiply_columns(const Gemm& p, const GatheredRows& rows, size_t first_column, size_t end_column) {
  if (p.m == 0 || first_column == end_column) return;
  const size_t depth = std::clamp<size_t>(p.k, 1, kMostDepth);
  const size_t first_panel = first_column / panel_form.width;
  size_t end_panel = ceil_div(end_column, panel_form.width);
  if (panel_start(end_panel, p.n) < end_column) ++end_panel;
  const size_t panels = end_panel - first_panel;
  size_t most_rows = std::min(kBlockFloats / depth, kMostRows) / kRowMultiple * kRowMultiple;
  size_t row_blocks = ceil_div(p.m, most_rows);

  // Split the columns first: that costs only another read of A from cache, where more row blocks read B again.
  const double cost =
      static_cast<double>(p.m) * static_cast<double>(end_column - first_column) * static_cast<double>(p.k);
  const size_t threads = thread_count();
  const double for_threads =
      threads == 1 ? 1 : std::min<double>(cost / kLeastTaskCost, static_cast<double>(threads * kTasksPerThread));
  const auto wanted = static_cast<size_t>(std::clamp(std::max(for_threads, cost / kMostTaskCost), 1.0, 1e6));
  const size_t most_blocks = std::min(ceil_div(wanted, row_blocks), ceil_div<size_t>(panels, 4));
  const size_t block_panels =
      round_up<size_t>(ceil_div(panels, most_blocks), spare_rows(p.m) > 0 ? panel_form.wide_panels() : 1);
  const size_t column_blocks = ceil_div(panels, block_panels);
  if (row_blocks * column_blocks < wanted) {
    most_rows =
        std::min(most_rows, round_up(std::max(p.m / ceil_div(wanted, column_blocks), 2 * kRowMultiple), kRowMultiple));
  }
  const size_t block_rows = even_part(p.m, most_rows, kRowMultiple);
  row_blocks = ceil_div(p.m, block_rows);

  parallel_tasks(row_blocks * column_blocks, [&](size_t task, size_t) {
    const size_t row = task / column_blocks * block_rows;
    const size_t panel = first_panel + task % column_blocks * block_panels;
    multiply_block(p, rows, {row, std::min(block_rows, p.m - row), panel, std::min(panel + block_panels, end_panel)});
  });
}

}  // namespace

void gemm(const Gemm& p, const GatheredRows& rows) { multiply_columns(p, rows, 0, p.n); }

void gemm(const Gemm& p) { gemm_columns(p, 0, p.n); }

void gemm_columns(const Gemm& p, size_t first, size_t end) {
  static constexpr size_t kWholeRow[] = {0};
  const auto locate = [&](size_t first, size_t count, size_t* a_offsets, size_t* c_offsets) {
    for (size_t i = 0; i < count; ++i) {
      a_offsets[i] = (first + i) * p.a_stride;
      c_offsets[i] = (first + i) * p.c_stride;
    }
  };
  multiply_columns(p, {locate, kWholeRow}, first, end);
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
