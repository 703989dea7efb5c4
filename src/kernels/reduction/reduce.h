#pragma once

#include <cstddef>
#include <cstdint>

#include "core/shape.h"

// Reductions of float32 [outer, length, inner] to [outer, inner]. No size may be zero. All are parallel, and combine
// elements in an order that depends only on the sizes.
namespace weft::kernels {

// kMax and kMin keep a NaN.
enum class Reduction : uint8_t { kSum, kSumOfMagnitudes, kSumOfSquares, kProduct, kMax, kMin };

// What combines the results of `reduction` over parts.
constexpr Reduction continuation_of(Reduction reduction) {
  return reduction < Reduction::kProduct ? Reduction::kSum : reduction;
}

// Allocates, so it may not be called from a parallel body.
void reduce(Reduction reduction, const float* x, float* y, AxisSplit split);

// The index of the first largest element, or with these flags of the smallest or the last. A NaN beats any number.
struct ArgOptions {
  bool smallest;
  bool last;
};
void arg_extreme(const float* x, int64_t* y, AxisSplit split, ArgOptions options);

}  // namespace weft::kernels
