#pragma once

#include <cstddef>
#include <cstdint>

// Size arithmetic on numbers that come from a model or a feed. Each function throws kLimit instead of wrapping.
namespace weft {

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);

// Narrows to size_t, which has 32 bits in WebAssembly.
size_t to_size(int64_t value);

template <class T>
constexpr T ceil_div(T a, T b) {
  return a / b + (a % b > 0 ? 1 : 0);
}

template <class T>
constexpr T round_up(T a, T multiple) {
  return ceil_div(a, multiple) * multiple;
}

}  // namespace weft
