#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/function_ref.h"
#include "kernels/activation.h"
#include "kernels/packed_levels.h"
#include "kernels/quantize.h"

// Products of 8-bit integers. Sums are exact, but for wrapping at 32 bits as ONNX allows.
namespace weft::kernels {

// Nothing, one element for all columns, or one for each.
template <class T>
struct PerColumn {
  const T* data = nullptr;
  size_t step = 0;

  T at(size_t column, T fallback = {}) const { return data == nullptr ? fallback : data[column * step]; }
  PerColumn from(size_t column) const { return {data == nullptr ? nullptr : data + column * step, step}; }
};

// Where the sums go, and what becomes of them on the way:
//   kInt32:  sum
//   kFloat:  activation(float(sum + integer_bias) * (scale * column_scale / divisor) + bias)
//   kLevels: that, quantised with level_scale and level_zero
// Each operation rounds as it would if it were an operator of its own.
struct IntegerOutput {
  enum class Kind : uint8_t { kInt32, kFloat, kLevels };
  Kind kind = Kind::kInt32;
  void* data = nullptr;
  size_t stride = 0;  // Elements from one row to the next.
  PerColumn<int32_t> integer_bias = {};
  float scale = 1;
  PerColumn<float> column_scale = {};
  float divisor = 1;
  PerColumn<float> bias = {};
  Activation activation = {};
  float level_scale = 1;
  float level_zero = 0;
  LevelRange range = {0, 255};
};

// The zero points of a matrix of bytes, which have its signedness.
struct ZeroPoints {
  PerColumn<uint8_t> bytes;
  bool is_signed;

  // As the column's levels are packed.
  uint32_t at(size_t column) const { return bytes.at(column) ^ (is_signed ? 128U : 0U); }
};

// Loops over int16 may read and write this many elements past the end.
inline constexpr size_t kOverrun = 8;

// Writes row `row` of A, less its zero point, and may overrun. It is called from any thread.
using RowSource = FunctionRef<void(size_t row, int16_t* target)>;

// A [m, k] * (B - zeros), where B has 8 bits. Parallel.
void integer_gemm(size_t m, size_t k, RowSource a, const PackedLevels& b, const ZeroPoints& zeros,
                  const IntegerOutput& output);

// A padded, channels-last image, less its zero point, with room to overrun. Tap t of output pixel p starts at
// image[pixels[p] + taps[t]].
struct Patches {
  const int16_t* image;
  std::span<const uint32_t> pixels, taps;
};

// The RowSource of a convolution: the first `channels` of each tap in turn.
void gather_patch(const Patches& patches, size_t pixel, size_t channels, int16_t* target);

// A convolution in which each channel has its own filter, a column of `weights`. Parallel.
void integer_depthwise(const Patches& patches, const PackedLevels& weights, const ZeroPoints& zeros,
                       const IntegerOutput& output);

}  // namespace weft::kernels
