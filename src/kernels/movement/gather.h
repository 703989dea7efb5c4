#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/dtype.h"

// Indexing in two steps: indices are checked and become positions, which are row numbers in a dense array, and then
// rows move.
namespace weft::kernels {

// Turns `count` tuples of int32 or int64 indices, one index per limit, into row-major positions. A negative index
// counts from its limit. Returns the first index that is out of range, by its place in `indices`, or else kAllInRange.
inline constexpr size_t kAllInRange = SIZE_MAX;
size_t resolve_indices(const void* indices, DType dtype, std::span<const int64_t> limits, uint32_t* positions,
                       size_t count);

// positions[i] = positions[i] * scale + dot(coordinates of i in `sizes`, strides), for a box that is not empty.
void spread_positions(uint32_t* positions, size_t scale, std::span<const int64_t> sizes,
                      std::span<const int64_t> strides);

// The least and the greatest of positions that are not empty.
struct PositionBounds {
  uint32_t first, last;
};
PositionBounds position_bounds(std::span<const uint32_t> positions);

// target[o][i] = source[o][positions[i]], where the source is [outer, length] rows of `row_bytes`. Parallel.
void gather_rows(const void* source, void* target, std::span<const uint32_t> positions, size_t outer, size_t length,
                 size_t row_bytes);

// target[positions[i]] = updates[i], in order.
void scatter_rows(const void* updates, void* target, std::span<const uint32_t> positions, size_t row_bytes);

enum class ScatterReduction : uint8_t { kNone, kAdd, kMul, kMax, kMin };

// The same with a reduction, for rows of `row` elements of float32, float64, int64 or uint64.
void scatter_reduce(const void* updates, void* target, std::span<const uint32_t> positions, size_t row, DType dtype,
                    ScatterReduction reduction);

// Writes the places of the bytes that are not zero, and returns how many. `positions` has room for `count`.
size_t find_set(const uint8_t* flags, size_t count, uint32_t* positions);

}  // namespace weft::kernels
