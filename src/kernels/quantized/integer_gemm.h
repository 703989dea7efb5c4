#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/quantized/integer_output.h"
#include "kernels/quantized/packed_quants.h"
#include "kernels/quantized/patches.h"
#include "kernels/quantized/zero_points.h"

// Products of 8-bit integers. Sums are exact, but for wrapping at 32 bits as ONNX allows.
namespace weft::kernels {

// (A - its zero point) * (B - zeros), where B has 8 bits. Parallel.
void integer_gemm(const Patches& a, const PackedQuants& b, const ZeroPoints& zeros, const IntegerOutput& output);

// integer_depthwise may read this many elements past the end of its image.
inline constexpr size_t kOverrun = 8;

// A padded, channels-last image, less its zero point. Tap t of output pixel p starts at image[pixels[p] + taps[t]].
struct CenteredPatches {
  const int16_t* image;
  std::span<const uint32_t> pixels, taps;
};

// A convolution in which each channel has its own filter, a column of `weights`. Parallel.
void integer_depthwise(const CenteredPatches& patches, const PackedQuants& weights, const ZeroPoints& zeros,
                       const IntegerOutput& output);

}  // namespace weft::kernels
