#include "kernels/gemm/gemm_tiles.h"

#include <algorithm>

#include "core/checked.h"
#include "kernels/simd/processor.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

// Steps in one turn of a tile's loop. Only the tiles that do most of the work are worth the code of a longer loop.
constexpr size_t steps_per_turn(size_t sums) { return sums >= 8 ? 8 : 4; }

// The first tile of a strip would wait for B to come from memory, and the memory would then idle during the other
// tiles. WebAssembly has no prefetch instruction, so tiles load a few bytes of the next strip in each turn of their
// loop. The processor's own prefetcher follows those loads, and fetches three streams much faster than one.
class Prefetcher {
 public:
  // Spreads the loads over that many tiles, each of which makes `turns` turns for a piece.
  Prefetcher(const Strip& strip, size_t tiles, size_t turns)
      : next_(reinterpret_cast<const uint8_t*>(strip.next_b)),
        stream_bytes_(strip.piece_count * strip.piece_length * strip.columns * sizeof(float) / kStreams),
        pace_(stream_bytes_ / (tiles * strip.piece_count * turns)) {}

  WEFT_INLINE void advance() {
    WEFT_UNROLL for (size_t i = 0; i < kStreams; ++i) {
      [[maybe_unused]] const uint8_t byte = *static_cast<const volatile uint8_t*>(next_ + i * stream_bytes_);
    }
    pin(next_ += pace_);
  }

 private:
  static constexpr size_t kStreams = 3;
  const uint8_t* next_;
  size_t stream_bytes_, pace_;
};

struct NoPrefetcher {
  NoPrefetcher(const Strip&, size_t, size_t) {}
  void advance() {}
};

// Adds the products of `count` values of k, at least one. The rows share one panel, or have one each.
//
// The loop's form suits every engine's compiler. It may end after any step, so a step is a basic block (see `fence`).
// A splat has no offset, since JavaScriptCore would load it through an integer register. Unpinned, LLVM would put off
// the multiplications until it had loaded for all the steps, which spills.
template <size_t Rows, size_t Panels, size_t Vectors>
WEFT_INLINE void add_products(size_t count, const float* (&a)[Rows / Panels], const float* first_panel,
                              size_t panel_stride, f32x4 (&sums)[Rows][Vectors], auto& prefetcher) {
  constexpr size_t kSteps = steps_per_turn(Rows * Vectors);
  const float* b[Panels];
  WEFT_UNROLL for (size_t i = 0; i < Panels; ++i) b[i] = first_panel + i * panel_stride;
  for (;; count -= kSteps) {
    prefetcher.advance();
    WEFT_UNROLL for (size_t k = 0; k < kSteps; ++k) {
      f32x4 weights[Vectors];
      f32x4 x;
      WEFT_UNROLL for (size_t i = 0; i < Rows; ++i) {
        if (i < Panels) {
          if (i > 0 && fence(b[i], k)) return;
          WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) weights[j] = load_in_order(b[i] + 4 * (k * Vectors + j));
        }
        if (i < Rows / Panels) {
          x = load_splat(a[i]);
          pin(++a[i]);
        }
        WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) pin(sums[i][j] = madd(x, weights[j], sums[i][j]));
      }
      pin(count);
      if (count == k + 1) [[unlikely]]
        return;
    }
    WEFT_UNROLL for (const float*& panel : b) pin(panel += 4 * Vectors * kSteps);
  }
}

// Tiles of Rows by 4 * Vectors, from row `first` on for as long as whole ones fit. Returns the row after them.
// Every column of the tile must exist in C.
template <size_t Rows, size_t Vectors, size_t Panels = 1, class Prefetch = NoPrefetcher>
[[gnu::noinline]] size_t multiply_tiles(const Strip& strip, size_t first) {
  // Stores cannot change a copy, so its fields are read once.
  const Strip s = strip;
  Prefetch prefetcher(s, (s.rows - first) / Rows, ceil_div(s.piece_length, steps_per_turn(Rows * Vectors)));
  for (; first + Rows <= s.rows; first += Rows) {
    const size_t* c_offsets = s.c_offsets + first;
    const size_t* a_offsets = s.a_offsets + first;
    pin(c_offsets);
    pin(a_offsets);
    f32x4 sums[Rows][Vectors];
    if (s.accumulate) {
      WEFT_UNROLL for (size_t i = 0; i < Rows; ++i) {
        const float* c = s.c + c_offsets[i];
        WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) sums[i][j] = load(c + 4 * j);
      }
    } else {
      WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) {
        WEFT_UNROLL for (size_t i = 0; i < Rows; ++i) sums[i][j] = load(s.bias + 4 * (i % Panels * Vectors + j));
      }
    }

    const float* b = s.b;
    const size_t* piece = s.pieces;
    do {
      const float* a[Rows / Panels];
      WEFT_UNROLL for (size_t i = 0; i < Rows / Panels; ++i) a[i] = s.a + *piece + a_offsets[i];
      add_products<Rows, Panels>(s.piece_length, a, b, s.panel_stride, sums, prefetcher);
      b += s.piece_length * 4 * Vectors;
    } while (++piece != s.pieces + s.piece_count);

    if (s.residual != nullptr) {
      WEFT_UNROLL for (size_t i = 0; i < Rows; ++i) {
        const float* residual = s.residual + c_offsets[i];
        WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) sums[i][j] += load(residual + 4 * j);
      }
    }
    if (s.clamp) {
      const f32x4 low = load_splat(&strip.low);
      const f32x4 high = load_splat(&strip.high);
      WEFT_UNROLL for (size_t i = 0; i < Rows; ++i) {
        WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) sums[i][j] = clamp(sums[i][j], low, high);
      }
    }
    WEFT_UNROLL for (size_t i = 0; i < Rows; ++i) {
      float* c = s.c + c_offsets[i];
      WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) store(c + 4 * j, sums[i][j]);
    }
  }
  return first;
}

// The tallest tile comes first, and the others take the rows that it leaves.
template <size_t Vectors, size_t... Heights>
void multiply_rows(const Strip& strip, size_t row = 0) {
  ((row = row + Heights <= strip.rows ? multiply_tiles<Heights, Vectors>(strip, row) : row), ...);
}

// The first tiles of a strip as wide as a panel, if it has a next one to fetch. Returns the row after them.
template <PanelForm kForm>
size_t multiply_and_prefetch(const Strip& strip) {
  // These take long enough for the next strip to arrive, so the other tiles are spared the loads.
  constexpr size_t kMostTiles = 8;
  if (strip.next_b == nullptr || strip.rows < kForm.least_prefetching_rows()) return 0;
  Strip first_rows = strip;
  first_rows.rows = std::min(strip.rows, kMostTiles * kForm.tile_rows);
  return multiply_tiles<kForm.tile_rows, kForm.width / 4, 1, Prefetcher>(first_rows, 0);
}

// The sums of a tile must fit in registers. ARM has more, and needs taller tiles to keep its four multipliers busy.
void multiply_whole_vectors(const Strip& strip) {
  const bool tall = tuned_for == Processor::kArm;
  if (strip.columns == 16) {
    tall ? multiply_rows<4, 3, 2, 1>(strip) : multiply_rows<4, 2, 1>(strip, multiply_and_prefetch<kUnfusedForm>(strip));
  } else if (strip.columns == 12 && panel_form == kFusedForm) {
    tall ? multiply_rows<3, 6, 3, 2, 1>(strip)
         : multiply_rows<3, 3, 2, 1>(strip, multiply_and_prefetch<kFusedForm>(strip));
  } else if (strip.columns == 12) {
    tall ? multiply_rows<3, 3, 2, 1>(strip) : multiply_rows<3, 2, 1>(strip);
  } else if (strip.columns == 8) {
    tall ? multiply_rows<2, 6, 4, 2, 1>(strip) : multiply_rows<2, 4, 2, 1>(strip);
  } else {
    multiply_rows<1, 6, 1>(strip);
  }
}

// The parts of the row in each panel stand in for the rows of a tile.
template <PanelForm kForm>
void multiply_wide(const Strip& strip) {
  constexpr size_t kPanels = kForm.wide_panels();
  size_t offsets[kPanels];
  for (size_t i = 0; i < kPanels; ++i) offsets[i] = strip.c_offsets[0] + i * kForm.width;
  Strip parts = strip;
  parts.rows = kPanels;
  parts.c_offsets = offsets;
  multiply_tiles<kPanels, kForm.width / 4, kPanels>(parts, 0);
}

// The columns do not fill their last vector, so the tiles work on a copy that has room.
void multiply_ragged(const Strip& strip) {
  constexpr size_t kRows = 2 * kRowMultiple;
  constexpr size_t kWidth = std::max(kFusedForm.width, kUnfusedForm.width);
  float c[kRows * kWidth] = {};
  float residual[kRows * kWidth] = {};
  float bias[kWidth] = {};
  size_t offsets[kRows];
  for (size_t i = 0; i < kRows; ++i) offsets[i] = i * kWidth;
  for (size_t j = 0; j < strip.columns; ++j) bias[j] = strip.bias[j];
  Strip padded = strip;
  padded.columns = (strip.columns + 3) / 4 * 4;
  padded.c = c;
  padded.c_offsets = offsets;
  padded.bias = bias;
  if (strip.residual != nullptr) padded.residual = residual;
  for (size_t first = 0; first < strip.rows; first += kRows) {
    padded.rows = strip.rows - first < kRows ? strip.rows - first : kRows;
    padded.a_offsets = strip.a_offsets + first;
    const auto for_each = [&](auto visit) {
      for (size_t i = 0; i < padded.rows; ++i) {
        for (size_t j = 0; j < strip.columns; ++j) visit(offsets[i] + j, strip.c_offsets[first + i] + j);
      }
    };
    if (strip.accumulate) for_each([&](size_t here, size_t there) { c[here] = strip.c[there]; });
    if (strip.residual != nullptr) for_each([&](size_t here, size_t there) { residual[here] = strip.residual[there]; });
    multiply_whole_vectors(padded);
    for_each([&](size_t here, size_t there) { strip.c[there] = c[here]; });
  }
}

}  // namespace

void multiply_strip(const Strip& strip) {
  if (strip.columns == kFusedForm.wide_columns()) return multiply_wide<kFusedForm>(strip);
  if (strip.columns == kUnfusedForm.wide_columns()) return multiply_wide<kUnfusedForm>(strip);
  if (strip.columns % 4 == 0) return multiply_whole_vectors(strip);
  multiply_ragged(strip);
}

}  // namespace weft::kernels
