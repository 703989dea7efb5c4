#include "kernels/ggml/product.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/ggml/panel_reader.h"
#include "kernels/quantized/integer_tiles.h"
#include "kernels/simd/processor.h"

// A span's products are summed as integers, then scaled and added up as floats. Sums of int16 may wrap on the way. They
// start from the term that centres the weights, and so end within range: 16 products of 127 and 16, or 8 of 127 and 32.
//
// A few rows are multiplied one by one, straight from the panel. For more, each panel is first spread into bytes or
// int16, and then multiplied by kTileRows interleaved rows at a time.
namespace weft::kernels {
namespace {

using namespace simd;

template <DotForm kForm>
WEFT_INLINE void add_products(u32x4& sums, u32x4 a, u32x4 weights) {
  if constexpr (kForm == DotForm::kInt16) sums += dot_pairs(a, weights);
  if constexpr (kForm == DotForm::kBytePairs) sums = add_halves(sums, as<u32x4>(dot_byte_pairs(a, weights)));
  if constexpr (kForm == DotForm::kByteQuads) sums = add_byte_quads(a, weights, sums);
  pin(sums);
}

// `ones` has 1 in each int16.
template <DotForm kForm>
WEFT_INLINE f32x4 sums_as_floats(u32x4 sums, u32x4 ones) {
  return to_float(as<i32x4>(kForm == DotForm::kBytePairs ? dot_pairs(sums, ones) : sums));
}

// Word `index` of a step of weights. `even_bytes` has 0xff in each int16.
template <DotForm kForm>
WEFT_INLINE u32x4 step_word(u32x4 bytes, size_t index, u32x4 even_bytes) {
  if constexpr (kForm != DotForm::kInt16) return bytes;
  return index == 0 ? bytes & even_bytes : as<u32x4>(as<u16x8>(bytes) >> 8);
}

template <size_t kIndex>
constexpr DotForm kRowForm = takes_bytes(kGgmlTypes[kIndex]) ? DotForm::kBytePairs : DotForm::kInt16;

template <size_t kIndex>
[[gnu::noinline]] void multiply_row(const uint32_t* row, const uint32_t* panel, const uint32_t* end, float* target) {
  using Reader = PanelReader<kIndex>;
  constexpr DotForm kForm = kRowForm<kIndex>;
  constexpr size_t kWords = step_words(kForm);
  constexpr size_t kTail = Reader::kSpanSteps * kWords;
  const u32x4 mask = opaque_splat(kForm == DotForm::kInt16 ? 0x00ff00ffU : 0x00010001U);
  Reader reader(panel);
  f32x4 totals[2] = {};
  while (reader.position() != end) {
    reader.start_block();
    for (size_t left = Reader::kType.groups(); left > 0; --left) {
      WEFT_UNROLL for (size_t span = 0; span < Reader::kSpans; ++span) {
        const u32x4 start = load_splat_at(row + kTail + kStart);
        u32x4 sums[2] = {start, start};
        WEFT_UNROLL for (size_t step = 0; step < Reader::kSpanSteps; step += 2) {
          u32x4 a[2 * kWords];
          WEFT_UNROLL for (size_t i = 0; i < 2 * kWords; ++i) a[i] = load_splat_at(row + step * kWords + i);
          WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
            u32x4 values[2];
            reader.read_steps(span * Reader::kSpanSteps + step, half, values);
            WEFT_UNROLL for (size_t i = 0; i < 2 * kWords; ++i) {
              add_products<kForm>(sums[half], a[i], step_word<kForm>(values[i / kWords], i % kWords, mask));
            }
          }
          if (fence(row, step)) return;
        }
        const auto row_scale = as<f32x4>(load_splat_at(row + kTail + kScale));
        WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
          const auto [scale, offset] = reader.read_scales(span, half);
          totals[half] = madd(sums_as_floats<kForm>(sums[half], mask), row_scale * scale, totals[half]);
          if constexpr (Reader::kType.has_minimum) {
            totals[half] = madd(as<f32x4>(load_splat_at(row + kTail + kSum)), offset, totals[half]);
          }
        }
        pin(row += kTail + kTailWords);
      }
      reader.end_group();
    }
  }
  store(target, totals[0]);
  store(target + 4, totals[1]);
}

// What follows the steps of each span of a spread panel: the scales of its columns, and then their offsets.
constexpr size_t kSpreadTailWords = 2 * kPanelColumns;

template <size_t kIndex>
[[gnu::noinline]] void spread_steps(const uint32_t* panel, const uint32_t* end, uint32_t* target) {
  using Reader = PanelReader<kIndex>;
  constexpr DotForm kForm = kRowForm<kIndex>;
  constexpr size_t kWords = step_words(kForm);
  const u32x4 even_bytes = opaque_splat(0x00ff00ffU);
  Reader reader(panel);
  while (reader.position() != end) {
    reader.start_block();
    for (size_t left = Reader::kType.groups(); left > 0; --left) {
      WEFT_UNROLL for (size_t span = 0; span < Reader::kSpans; ++span) {
        WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
          WEFT_UNROLL for (size_t step = 0; step < Reader::kSpanSteps; step += 2) {
            u32x4 values[2];
            reader.read_steps(span * Reader::kSpanSteps + step, half, values);
            WEFT_UNROLL for (size_t i = 0; i < 2 * kWords; ++i) {
              store(target + (step * kWords + i) * kPanelColumns + 4 * half,
                    step_word<kForm>(values[i / kWords], i % kWords, even_bytes));
            }
          }
          const auto [scale, offset] = reader.read_scales(span, half);
          uint32_t* tail = target + Reader::kSpanSteps * kWords * kPanelColumns + 4 * half;
          store(tail, as<u32x4>(scale));
          if constexpr (Reader::kType.has_minimum) store(tail + kPanelColumns, as<u32x4>(offset));
        }
        pin(target += Reader::kSpanSteps * kWords * kPanelColumns + kSpreadTailWords);
      }
      reader.end_group();
    }
  }
}

// The integer sums take the registers, so the floats add up in `totals`, which is [row][column].
template <DotForm kForm, size_t kSpanSize>
[[gnu::noinline]] void multiply_tile(const uint32_t* tile, const uint32_t* panel, const uint32_t* end, bool has_offsets,
                                     float* totals) {
  constexpr size_t kWords = kSpanSize / 4 * step_words(kForm);
  const u32x4 ones = opaque_splat(0x00010001U);
  const auto tail = [&](SpanTail word, size_t row) { return load_splat_at(tile + (kWords + word) * kTileRows + row); };
  pin(totals);
  WEFT_UNROLL for (size_t i = 0; i < kTileRows * kPanelColumns; i += 4) store(totals + i, f32x4{});
  while (panel != end) {
    u32x4 sums[kTileRows][2];
    WEFT_UNROLL for (size_t row = 0; row < kTileRows; ++row) sums[row][0] = sums[row][1] = tail(kStart, row);
    WEFT_UNROLL for (size_t word = 0; word < kWords; ++word) {
      const u32x4 weights[2] = {load_in_order(panel + word * kPanelColumns),
                                load_in_order(panel + word * kPanelColumns + 4)};
      WEFT_UNROLL for (size_t row = 0; row < kTileRows; ++row) {
        const u32x4 a = load_splat_at(tile + word * kTileRows + row);
        WEFT_UNROLL for (size_t half = 0; half < 2; ++half) add_products<kForm>(sums[row][half], a, weights[half]);
      }
      // A return would leave the sums unused on that path, and let V8 put off all the arithmetic.
      if (fence(panel, word)) break;
    }
    const auto columns = [&](size_t word) { return as<f32x4>(load_in_order(panel + kWords * kPanelColumns + word)); };
    const f32x4 scales[2] = {columns(0), columns(4)};
    WEFT_UNROLL for (size_t row = 0; row < kTileRows; ++row) {
      const auto row_scale = as<f32x4>(tail(kScale, row));
      WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
        float* total = totals + row * kPanelColumns + 4 * half;
        store(total,
              madd(sums_as_floats<kForm>(sums[row][half], ones), row_scale * scales[half], load_in_order(total)));
      }
    }
    if (has_offsets) {
      const f32x4 offsets[2] = {columns(kPanelColumns), columns(kPanelColumns + 4)};
      WEFT_UNROLL for (size_t row = 0; row < kTileRows; ++row) {
        const auto row_sum = as<f32x4>(tail(kSum, row));
        WEFT_UNROLL for (size_t half = 0; half < 2; ++half) {
          float* total = totals + row * kPanelColumns + 4 * half;
          store(total, madd(row_sum, offsets[half], load_in_order(total)));
        }
      }
    }
    pin(tile += (kWords + kTailWords) * kTileRows);
    pin(panel += kWords * kPanelColumns + kSpreadTailWords);
  }
}

using TileKernel = decltype(&multiply_tile<DotForm::kInt16, kGgmlGroup>);

struct TypeKernels {
  decltype(&multiply_row<0>) by_row;
  decltype(&spread_steps<0>) spread;
  TileKernel by_tile, by_tile_on_arm;
};

template <size_t kIndex>
constexpr TypeKernels kernels_of() {
  constexpr size_t kSpanSize = kGgmlTypes[kIndex].span_size();
  constexpr DotForm kOnArm = takes_bytes(kGgmlTypes[kIndex]) ? DotForm::kByteQuads : DotForm::kInt16;
  return {multiply_row<kIndex>, spread_steps<kIndex>, multiply_tile<kRowForm<kIndex>, kSpanSize>,
          multiply_tile<kOnArm, kSpanSize>};
}

constexpr auto kKernels = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
  return std::array{kernels_of<kIndices>()...};
}(std::make_index_sequence<std::size(kGgmlTypes)>());

class GgmlProduct {
 public:
  GgmlProduct(size_t m, const GgmlMatrix& weights, const float* bias, float* c)
      : m_(m),
        weights_(weights),
        type_(*weights.type),
        kernels_(kKernels[static_cast<size_t>(weights.type - kGgmlTypes)]),
        bias_(bias),
        c_(c),
        tile_rows_(m >= kTileRows - 1 ? kTileRows : 1),
        form_(choose_form()),
        spans_(weights.depth() / type_.span_size()),
        row_words_(round_up<size_t>(spans_ * span_words(type_, form_), 4)),
        spread_words_(spans_ * (type_.span_size() / 4 * step_words(form_) * kPanelColumns + kSpreadTailWords)),
        rounded_(Buffer::of<uint32_t>(checked_mul(round_up(m, tile_rows_), row_words_))),
        scratch_(Scratch::of<uint32_t>(tile_rows_ == 1 ? 0 : spread_words_)) {}

  void round(const float* a) const {
    const size_t depth = weights_.depth();
    parallel_for(ceil_div(m_, tile_rows_), depth * tile_rows_, [&](size_t begin, size_t end, size_t thread) {
      for (size_t first = begin * tile_rows_; first < end * tile_rows_; first += tile_rows_) {
        uint32_t* rows = tile_rows_ == 1 ? rounded(first) : scratch_.get<uint32_t>(thread);
        // The last tile repeats its last row.
        for (size_t i = 0; i < tile_rows_; ++i) {
          round_spans(a + std::min(first + i, m_ - 1) * depth, depth, type_, form_, rows + i * row_words_);
        }
        if (tile_rows_ > 1) interleave_rows(rows, row_words_, rounded(first));
      }
    });
  }

  void multiply() const {
    // Threads share out pairs of panels, so that no two write to one cache line of floats.
    const size_t panels = panel_count(weights_.columns);
    const size_t pairs = ceil_div<size_t>(panels, 2);
    const size_t block_rows = rows_per_block(round_up(m_, tile_rows_), row_words_ * sizeof(uint32_t));
    // Reading the weights costs about as much as two more rows.
    const size_t cost = (block_rows + 2) * std::min(weights_.depth(), size_t{1} << 20) * 2;
    parallel_for(ceil_div(m_, block_rows) * pairs, cost, [&](size_t begin, size_t end, size_t thread) {
      for (size_t task = begin; task < end; ++task) {
        const size_t row = task / pairs * block_rows;
        const size_t first = task % pairs * 2;
        for (size_t panel = first; panel < std::min(first + 2, panels); ++panel) {
          multiply_panel(panel, row, std::min(row + block_rows, m_), scratch_.get<uint32_t>(thread));
        }
      }
    });
  }

 private:
  DotForm choose_form() const {
    if (!takes_bytes(type_)) return DotForm::kInt16;
    return tile_rows_ > 1 && tuned_for == Processor::kArm ? DotForm::kByteQuads : DotForm::kBytePairs;
  }

  uint32_t* rounded(size_t row) const { return rounded_.data<uint32_t>() + row * row_words_; }

  [[gnu::noinline]] void multiply_panel(size_t panel, size_t first_row, size_t end_row, uint32_t* spread) const {
    const uint32_t* words = weights_.panel(panel);
    const uint32_t* end = words + weights_.panel_words();
    const TileKernel by_tile = form_ == DotForm::kByteQuads ? kernels_.by_tile_on_arm : kernels_.by_tile;
    if (tile_rows_ > 1) kernels_.spread(words, end, spread);
    for (size_t row = first_row; row < end_row; row += tile_rows_) {
      alignas(kBufferAlignment) float totals[kTileRows * kPanelColumns];
      if (tile_rows_ > 1) {
        by_tile(rounded(row), spread, spread + spread_words_, type_.has_minimum, totals);
      } else {
        kernels_.by_row(rounded(row), words, end, totals);
      }
      write(totals, row, std::min(tile_rows_, end_row - row), panel * kPanelColumns);
    }
  }

  void write(const float* totals, size_t row, size_t rows, size_t column) const {
    const size_t stride = weights_.columns;
    const size_t count = std::min(kPanelColumns, stride - column);
    for (float* y = c_ + row * stride + column; rows > 0; --rows, y += stride, totals += kPanelColumns) {
      if (count < kPanelColumns) {
        for (size_t i = 0; i < count; ++i) y[i] = bias_ != nullptr ? totals[i] + bias_[column + i] : totals[i];
        continue;
      }
      WEFT_UNROLL for (size_t i = 0; i < kPanelColumns; i += 4) {
        store(y + i, bias_ != nullptr ? load(totals + i) + load(bias_ + column + i) : load(totals + i));
      }
    }
  }

  size_t m_;
  const GgmlMatrix& weights_;
  const GgmlType& type_;
  const TypeKernels& kernels_;
  const float* bias_;
  float* c_;
  size_t tile_rows_;
  DotForm form_;
  size_t spans_, row_words_, spread_words_;
  Buffer rounded_;
  Scratch scratch_;  // A spread panel, or the rows of a tile until they are interleaved.
};

}  // namespace

void ggml_product(size_t m, const float* a, const GgmlMatrix& weights, const float* bias, float* c) {
  if (m == 0 || weights.columns == 0) return;
  const GgmlProduct product(m, weights, bias, c);
  product.round(a);
  product.multiply();
}

}  // namespace weft::kernels
