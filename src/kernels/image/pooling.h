#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::kernels {

// The part of one window that lies inside the input, along one axis.
struct PoolSpan {
  uint32_t first;    // The position of its first tap.
  uint32_t taps;     // Zero for a window that meets only padding.
  uint32_t divisor;  // What an average divides by. At least 1.
};

struct PoolAxis {
  size_t input, output, stride, dilation;
  const PoolSpan* spans;  // One per output position.
};

// Pools [batch, rows, columns, channels]. Channels-first data has its planes as the batch, and one channel.
struct Pool {
  enum class Kind : uint8_t { kAverage, kMax, kMaxUint8, kMaxInt8 };  // The first two are float32.
  Kind kind;
  const void* x;
  void* y;
  size_t batch, channels;
  PoolAxis rows, columns;
};

// Parallel. A maximum is NaN if any tap is, and the lowest value of its type if there is no tap.
void pool(const Pool& problem);

// For float32 maxima. Here `y` is laid out like `x`, and each element gets the sum of `dy` over the windows in which it
// is the first NaN, or else the first maximum. Parallel.
void max_pool_gradient(const Pool& problem, const float* dy);

}  // namespace weft::kernels
