#include "kernels/movement/gather.h"

#include <algorithm>
#include <type_traits>

#include "core/limits.h"
#include "core/parallel.h"
#include "kernels/movement/copy.h"
#include "kernels/simd/plain_loop.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using simd::as;
using simd::i32x4;
using simd::u32x4;

// Resolves indices into one axis, four at a time, and returns how many. That is none if any is out of range.
template <class Index>
[[gnu::noinline]] size_t resolve_vectors(const Index* indices, uint32_t limit, uint32_t* positions, size_t count) {
  const u32x4 limits = simd::splat(limit);
  i32x4 valid = simd::splat(-1);
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    i32x4 index = as<i32x4>(simd::load(indices + i));
    if constexpr (sizeof(Index) == 8) {
      const i32x4 first = index, second = as<i32x4>(simd::load(indices + i + 2));
      index = __builtin_shufflevector(first, second, 0, 2, 4, 6);
      valid &= __builtin_shufflevector(first, second, 1, 3, 5, 7) == index >> 31;
    }
    const u32x4 position = as<u32x4>(index) + (as<u32x4>(index >> 31) & limits);
    valid &= position < limits;
    simd::store(positions + i, position);
  }
  return (valid[0] & valid[1] & valid[2] & valid[3]) != 0 ? i : 0;
}

template <class Index>
size_t resolve(const Index* indices, std::span<const int64_t> limits, uint32_t* positions, size_t count) {
  size_t next = 0;
  if (limits.size() == 1 && limits[0] <= INT32_MAX)
    next = resolve_vectors(indices, static_cast<uint32_t>(limits[0]), positions, count);
  for (size_t i = next; i < count; ++i) {
    uint32_t position = 0;
    WEFT_PLAIN_LOOP
    for (const int64_t limit : limits) {
      const int64_t index = indices[next] < 0 ? indices[next] + limit : indices[next];
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(limit)) return next;
      position = position * static_cast<uint32_t>(limit) + static_cast<uint32_t>(index);
      ++next;
    }
    positions[i] = position;
  }
  return kAllInRange;
}

using RowMover = void (*)(const std::byte* source, std::byte* target, std::span<const uint32_t> positions,
                          size_t row_bytes);

// kBytes is zero for rows of any length.
template <bool kScatter, size_t kBytes>
void move_rows(const std::byte* source, std::byte* target, std::span<const uint32_t> positions, size_t row_bytes) {
  const size_t bytes = kBytes == 0 ? row_bytes : kBytes;
  WEFT_PLAIN_LOOP
  for (size_t i = 0; i < positions.size(); ++i) {
    const std::byte* from = source + (kScatter ? i : positions[i]) * bytes;
    std::byte* to = target + (kScatter ? positions[i] : i) * bytes;
    if constexpr (kBytes == 0) {
      copy_bytes(from, to, bytes);
    } else {
      __builtin_memcpy_inline(to, from, kBytes);
    }
  }
}

template <bool kScatter>
RowMover row_mover(size_t row_bytes) {
  switch (row_bytes) {
    case 1: return move_rows<kScatter, 1>;
    case 2: return move_rows<kScatter, 2>;
    case 4: return move_rows<kScatter, 4>;
    case 8: return move_rows<kScatter, 8>;
    default: return move_rows<kScatter, 0>;
  }
}

template <class T>
T reduce(T old, T update, ScatterReduction reduction) {
  // Integers wrap.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (reduction == ScatterReduction::kAdd) return static_cast<T>(Wrapping(old) + Wrapping(update));
  if (reduction == ScatterReduction::kMul) return static_cast<T>(Wrapping(old) * Wrapping(update));
  if constexpr (std::is_floating_point_v<T>) {
    if (__builtin_isnan(update)) return update;
  }
  return (reduction == ScatterReduction::kMax ? update > old : update < old) ? update : old;
}

template <class T>
void reduce_rows(const void* updates, void* target, std::span<const uint32_t> positions, size_t row,
                 ScatterReduction reduction) {
  const T* from = static_cast<const T*>(updates);
  for (const uint32_t position : positions) {
    T* to = static_cast<T*>(target) + position * row;
    // Sums of float rows are the gradient of every embedding.
    if (std::is_same_v<T, float> && reduction == ScatterReduction::kAdd) {
      for (size_t i = 0; i < row; ++i) to[i] = reduce(to[i], from[i], ScatterReduction::kAdd);
    } else {
      WEFT_PLAIN_LOOP
      for (size_t i = 0; i < row; ++i) to[i] = reduce(to[i], from[i], reduction);
    }
    from += row;
  }
}

}  // namespace

size_t resolve_indices(const void* indices, DType dtype, std::span<const int64_t> limits, uint32_t* positions,
                       size_t count) {
  return dtype == DType::kInt32 ? resolve(static_cast<const int32_t*>(indices), limits, positions, count)
                                : resolve(static_cast<const int64_t*>(indices), limits, positions, count);
}

void spread_positions(uint32_t* positions, size_t scale, std::span<const int64_t> sizes,
                      std::span<const int64_t> strides) {
  const size_t last = sizes.size() - 1;
  const auto length = static_cast<size_t>(sizes[last]);
  const auto step = static_cast<uint32_t>(strides[last]);
  const auto factor = static_cast<uint32_t>(scale);
  int64_t index[kMaxRank] = {};
  int64_t base = 0;
  for (;; positions += length) {
    u32x4 offsets = static_cast<uint32_t>(base) + u32x4{0, 1, 2, 3} * step;
    size_t i = 0;
    for (; i + 4 <= length; i += 4, offsets += 4 * step)
      simd::store(positions + i, simd::load(positions + i) * factor + offsets);
    for (uint32_t offset = offsets[0]; i < length; ++i, offset += step) positions[i] = positions[i] * factor + offset;
    for (size_t axis = last;;) {
      if (axis-- == 0) return;
      base += strides[axis];
      if (++index[axis] < sizes[axis]) break;
      base -= sizes[axis] * strides[axis];
      index[axis] = 0;
    }
  }
}

PositionBounds position_bounds(std::span<const uint32_t> positions) {
  u32x4 least = simd::splat(positions[0]), greatest = least;
  for (size_t i = 0; i < positions.size();) {
    const bool whole = i + 4 <= positions.size();
    const u32x4 next = whole ? simd::load(&positions[i]) : simd::splat(positions[i]);
    least = __builtin_elementwise_min(least, next);
    greatest = __builtin_elementwise_max(greatest, next);
    i += whole ? 4 : 1;
  }
  return {__builtin_reduce_min(least), __builtin_reduce_max(greatest)};
}

void gather_rows(const void* source, void* target, std::span<const uint32_t> positions, size_t outer, size_t length,
                 size_t row_bytes) {
  const RowMover mover = row_mover<false>(row_bytes);
  const size_t count = positions.size();
  parallel_for(outer * count, row_bytes / 8 + 2, [&](size_t begin, size_t end) {
    if (begin == end) return;
    for (size_t block = begin / count, first = begin % count; begin < end; ++block, first = 0) {
      const size_t rows = std::min(count - first, end - begin);
      mover(static_cast<const std::byte*>(source) + block * length * row_bytes,
            static_cast<std::byte*>(target) + begin * row_bytes, positions.subspan(first, rows), row_bytes);
      begin += rows;
    }
  });
}

void scatter_rows(const void* updates, void* target, std::span<const uint32_t> positions, size_t row_bytes) {
  row_mover<true>(row_bytes)(static_cast<const std::byte*>(updates), static_cast<std::byte*>(target), positions,
                             row_bytes);
}

void scatter_reduce(const void* updates, void* target, std::span<const uint32_t> positions, size_t row, DType dtype,
                    ScatterReduction reduction) {
  switch (dtype) {
    case DType::kFloat32: return reduce_rows<float>(updates, target, positions, row, reduction);
    case DType::kFloat64: return reduce_rows<double>(updates, target, positions, row, reduction);
    case DType::kInt64: return reduce_rows<int64_t>(updates, target, positions, row, reduction);
    default: return reduce_rows<uint64_t>(updates, target, positions, row, reduction);
  }
}

size_t find_set(const uint8_t* flags, size_t count, uint32_t* positions) {
  size_t found = 0;
  WEFT_PLAIN_LOOP
  for (size_t i = 0; i < count; ++i) {
    positions[found] = static_cast<uint32_t>(i);
    found += flags[i] != 0 ? 1 : 0;
  }
  return found;
}

}  // namespace weft::kernels
