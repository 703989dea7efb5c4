#include "core/checked.h"

#include "core/error.h"

namespace weft {
namespace {

// Sizes stay clear of the range that stands for unknown dimensions.
constexpr int64_t kLargest = (int64_t{1} << 62) - 1;

bool in_range(int64_t value) { return value >= -kLargest && value <= kLargest; }

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum) || !in_range(sum))
    fail(ErrorCode::kLimit, "the size {} + {} is too large", a, b);
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  // WebAssembly has no overflow flag, so the general test is a library call.
  if ((static_cast<uint64_t>(a) | static_cast<uint64_t>(b)) >> 31 == 0) return a * b;
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || !in_range(product)) {
    fail(ErrorCode::kLimit, "the size {} * {} is too large", a, b);
  }
  return product;
}

size_t to_size(int64_t value) {
  if (value < 0 || value > UINT32_MAX) fail(ErrorCode::kLimit, "the size {} does not fit in 32 bits", value);
  return static_cast<size_t>(value);
}

}  // namespace weft
