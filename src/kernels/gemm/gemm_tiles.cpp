#include "kernels/gemm/gemm_tiles.h"

#include <utility>

#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

// WebAssembly does not say what it runs on, but x86 alone sets the sign of the NaN that an invalid operation makes.
TileSet detect_tile_set() noexcept {
  volatile float zero = 0;
  return __builtin_signbit(zero / zero) != 0 ? TileSet::kShort : TileSet::kTall;
}

TileSet tile_set = detect_tile_set();

constexpr size_t kUnrolled = 4;

// Takes `Steps` values of k, and moves the pointers past them. The rows share one panel, or have one each. Unpinned,
// LLVM would put off the multiplications until it had loaded for all the steps, which spills.
template <size_t Steps, size_t Rows, size_t Panels, size_t Vectors>
WEFT_INLINE void add_products(const float* (&a)[Rows / Panels], const float* (&b)[Panels],
                              f32x4 (&sums)[Rows][Vectors]) {
  WEFT_UNROLL for (size_t k = 0; k < Steps; ++k) {
    f32x4 weights[Vectors];
    f32x4 x;
    WEFT_UNROLL for (size_t i = 0; i < Rows; ++i) {
      WEFT_UNROLL for (size_t j = 0; j < Vectors && i < Panels; ++j) weights[j] =
          load_in_order(b[i] + 4 * (k * Vectors + j));
      if (i < Rows / Panels) x = load_splat(a[i] + k);
      WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) pin(sums[i][j] = madd(x, weights[j], sums[i][j]));
    }
  }
  WEFT_UNROLL for (const float*& row : a) pin(row += Steps);
  WEFT_UNROLL for (const float*& panel : b) pin(panel += 4 * Vectors * Steps);
}

// Tiles of Rows by 4 * Vectors, from row `first` on for as long as whole ones fit. Returns the row after them.
// Every column of the tile must exist in C.
template <size_t Rows, size_t Vectors, size_t Panels = 1>
[[gnu::noinline]] size_t multiply_tiles(const Strip& strip, size_t first) {
  // Only the tiles that do most of the work are worth the code of a longer loop.
  constexpr size_t kBatches = Rows * Vectors >= 8 ? 2 : 1;
  // Stores cannot change a copy, so its fields are read once.
  const Strip s = strip;
  size_t length = s.piece_length * 4 * Vectors;
  size_t batched = length - s.piece_length % (kBatches * kUnrolled) * 4 * Vectors;
  pin(length);
  pin(batched);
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
        WEFT_UNROLL for (size_t i = 0; i < Rows; ++i) sums[i][j] = load(s.bias + i % Panels * kPanelWidth + 4 * j);
      }
    }

    const float* b[Panels];
    WEFT_UNROLL for (size_t i = 0; i < Panels; ++i) b[i] = s.b + i * s.panel_stride;
    const size_t* piece = s.pieces;
    do {
      const float* a[Rows / Panels];
      WEFT_UNROLL for (size_t i = 0; i < Rows / Panels; ++i) a[i] = s.a + *piece + a_offsets[i];
      const float* const b_end = b[0] + length;
      const float* const b_rest = b[0] + batched;
      while (b[0] != b_rest) {
        WEFT_UNROLL for (size_t i = 0; i < kBatches; ++i) add_products<kUnrolled>(a, b, sums);
      }
      while (b[0] != b_end) add_products<1>(a, b, sums);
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
void multiply_rows(const Strip& strip) {
  size_t row = 0;
  ((row = row + Heights <= strip.rows ? multiply_tiles<Heights, Vectors>(strip, row) : row), ...);
}

void multiply_whole_vectors(const Strip& strip) {
  const bool tall = tile_set == TileSet::kTall;
  if (strip.columns == 12) return tall ? multiply_rows<3, 6, 3, 2, 1>(strip) : multiply_rows<3, 3, 2, 1>(strip);
  if (strip.columns == 8) return tall ? multiply_rows<2, 6, 4, 2, 1>(strip) : multiply_rows<2, 4, 2, 1>(strip);
  multiply_rows<1, 6, 1>(strip);
}

// The parts of the row in each panel stand in for the rows of a tile.
void multiply_wide(const Strip& strip) {
  size_t offsets[kWidePanels];
  for (size_t i = 0; i < kWidePanels; ++i) offsets[i] = strip.c_offsets[0] + i * kPanelWidth;
  Strip parts = strip;
  parts.rows = kWidePanels;
  parts.c_offsets = offsets;
  multiply_tiles<kWidePanels, 3, kWidePanels>(parts, 0);
}

// The columns do not fill their last vector, so the tiles work on a copy that has room.
void multiply_ragged(const Strip& strip) {
  constexpr size_t kRows = 2 * kRowMultiple;
  float c[kRows * kPanelWidth] = {};
  float residual[kRows * kPanelWidth] = {};
  float bias[kPanelWidth] = {};
  size_t offsets[kRows];
  for (size_t i = 0; i < kRows; ++i) offsets[i] = i * kPanelWidth;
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

TileSet use_tile_set(TileSet set) { return std::exchange(tile_set, set); }

void multiply_strip(const Strip& strip) {
  if (strip.columns == kWideStrip) return multiply_wide(strip);
  if (strip.columns % 4 == 0) return multiply_whole_vectors(strip);
  multiply_ragged(strip);
}

}  // namespace weft::kernels
