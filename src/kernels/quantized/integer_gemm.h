#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/function_ref.h"
#include "kernels/quantized/integer_output.h"
#include "kernels/quantized/packed_quants.h"

// Products of 8-bit integers. Sums are exact, but for wrapping at 32 bits as ONNX allows.
namespace weft::kernels {

// The zero points of a matrix of bytes, which have its signedness.
struct ZeroPoints {
  PerColumn<uint8_t> bytes;
  bool is_signed;

  // As the column's quantised values are packed.
  uint32_t at(size_t column) const { return bytes.at(column) ^ (is_signed ? 128U : 0U); }
};

// Loops over int16 may read and write this many elements past the end.
inline constexpr size_t kOverrun = 8;

// Writes row `row` of A, less its zero point, and may overrun. It is called from any thread.
using RowSource = FunctionRef<void(size_t row, int16_t* target)>;

// A [m, k] * (B - zeros), where B has 8 bits. Parallel.
void integer_gemm(size_t m, size_t k, RowSource a, const PackedQuants& b, const ZeroPoints& zeros,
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
void integer_depthwise(const Patches& patches, const PackedQuants& weights, const ZeroPoints& zeros,
                       const IntegerOutput& output);

}  // namespace weft::kernels
