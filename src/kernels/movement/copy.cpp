#include "kernels/movement/copy.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/movement/copy_plane.h"
#include "kernels/simd/plain_loop.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

// Every axis that is kept has at least two elements, and no tensor has 2^32.
constexpr size_t kMaxAxes = 32;
// What one call of an inner loop moves: source and target together stay in the first-level cache.
constexpr size_t kTileBytes = size_t{16} << 10;
constexpr size_t kTransposedTileSide = 64;

template <size_t kBytes>
WEFT_INLINE void move(const std::byte* source, std::byte* target) {
  __builtin_memcpy_inline(target, source, kBytes);
}

// Covers kBytes to twice that with two moves that may overlap.
template <size_t kBytes>
WEFT_INLINE void move_ends(const std::byte* source, std::byte* target, size_t bytes) {
  move<kBytes>(source, target);
  move<kBytes>(source + bytes - kBytes, target + bytes - kBytes);
}

WEFT_INLINE void move_vector(const std::byte* source, std::byte* target) {
  simd::store(reinterpret_cast<uint8_t*>(target), simd::load(reinterpret_cast<const uint8_t*>(source)));
}

WEFT_INLINE void copy_run(const std::byte* source, std::byte* target, size_t bytes) {
  if (bytes >= 16) {
    size_t i = 0;
    WEFT_PLAIN_LOOP
    for (; i + 64 <= bytes; i += 64) {
      for (size_t j = 0; j < 64; j += 16) move_vector(source + i + j, target + i + j);
    }
    WEFT_PLAIN_LOOP
    for (; i + 16 <= bytes; i += 16) move_vector(source + i, target + i);
    if (i < bytes) move_vector(source + bytes - 16, target + bytes - 16);
  } else if (bytes >= 8) {
    move_ends<8>(source, target, bytes);
  } else if (bytes >= 4) {
    move_ends<4>(source, target, bytes);
  } else if (bytes >= 2) {
    move_ends<2>(source, target, bytes);
  } else if (bytes == 1) {
    *target = *source;
  }
}

void copy_runs(const Plane& plane) {
  const auto [source, target, rows, columns, width] = plane;
  for (size_t row = 0; row < rows.size; ++row) {
    copy_run(advance(source, row * rows.source), advance(target, row * rows.target), columns.size * width);
  }
}

template <class T>
WEFT_INLINE simd::u8x16 splat_element(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return simd::as<simd::u8x16>(simd::splat<T>(value));
}

// Each row repeats one element.
[[gnu::noinline]] void fill_runs(const Plane& plane) {
  const auto [source, target, rows, columns, width] = plane;
  const size_t bytes = columns.size * width;
  if (bytes < 16) return copy_elements(plane);
  for (size_t row = 0; row < rows.size; ++row) {
    const std::byte* element = advance(source, row * rows.source);
    const simd::u8x16 pattern = width == 4   ? splat_element<uint32_t>(element)
                                : width == 8 ? splat_element<uint64_t>(element)
                                : width == 2 ? splat_element<uint16_t>(element)
                                             : splat_element<uint8_t>(element);
    auto* run = reinterpret_cast<uint8_t*>(advance(target, row * rows.target));
#pragma clang loop unroll_count(4)
    for (size_t i = 0; i < bytes - 16; i += 16) simd::store(run + i, pattern);
    simd::store(run + bytes - 16, pattern);
  }
}

template <size_t kWidth>
void copy_elements_of(const Plane& plane) {
  const auto [source, target, rows, columns, width] = plane;
  for (size_t row = 0; row < rows.size; ++row) {
    size_t from = row * rows.source;
    size_t to = row * rows.target;
#pragma clang loop vectorize(disable) unroll_count(2)
    for (size_t left = columns.size; left > 0; --left, from += columns.source, to += columns.target) {
      move<kWidth>(advance(source, from), advance(target, to));
    }
  }
}

// A copy in its simplest form. The axes run from the innermost outwards, and the first two make the plane.
struct Box {
  CopyAxis axes[kMaxAxes];
  size_t rank = 0;
  size_t width;

  // Keeps the axes in the target's order, so that writes are sequential.
  void add(CopyAxis axis) {
    size_t i = rank++;
    WEFT_PLAIN_LOOP
    for (; i > 0 && axes[i - 1].target > axis.target; --i) axes[i] = axes[i - 1];
    axes[i] = axis;
  }

  void simplify() {
    size_t kept = 0;
    for (size_t i = 0; i < rank; ++i) {
      const CopyAxis axis = axes[i];
      const size_t bytes = axis.size * width;
      if (kept == 0 && axis.source == width && axis.target == width && (bytes == 2 || bytes == 4 || bytes == 8)) {
        width = bytes;  // A short run is one wider element.
      } else if (kept > 0 && continues(axes[kept - 1], axis)) {
        axes[kept - 1].size *= axis.size;
      } else {
        axes[kept++] = axis;
      }
    }
    if (kept == 0) axes[kept++] = {1, width, width};
    if (kept == 1) axes[kept++] = {1, 0, 0};
    rank = kept;
  }

  static bool continues(const CopyAxis& inner, const CopyAxis& outer) {
    return outer.source == inner.size * inner.source && outer.target == inner.size * inner.target;
  }

  // Makes the axis along which the source is dense the plane's rows, if there is one.
  bool find_transposition() {
    for (size_t i = 1; i < rank; ++i) {
      if (axes[i].source != width) continue;
      std::swap(axes[1], axes[i]);
      return true;
    }
    return false;
  }
};

// Cuts the plane into tiles of `rows` by `columns`, and runs `loop` on each at every position of the outer axes.
void copy_tiles(Box& box, const Plane& plane, PlaneLoop loop, size_t rows, size_t columns) {
  box.axes[0] = {ceil_div(plane.columns.size, columns), plane.columns.source * columns, plane.columns.target * columns};
  box.axes[1] = {ceil_div(plane.rows.size, rows), plane.rows.source * rows, plane.rows.target * rows};
  size_t tiles = 1;
  WEFT_PLAIN_LOOP
  for (size_t i = 0; i < box.rank; ++i) tiles *= box.axes[i].size;
  if (tiles == 1) return loop(plane);

  parallel_for(tiles, ceil_div<size_t>(rows * columns * plane.width, 8) + 16, [&](size_t begin, size_t end) {
    size_t index[kMaxAxes];
    size_t from = 0;
    size_t to = 0;
    WEFT_PLAIN_LOOP
    for (size_t i = 0, rest = begin; i < box.rank; rest /= box.axes[i++].size) {
      index[i] = rest % box.axes[i].size;
      from += index[i] * box.axes[i].source;
      to += index[i] * box.axes[i].target;
    }
    Plane tile = plane;
    for (size_t left = end - begin; left > 0; --left) {
      tile.source = advance(plane.source, from);
      tile.target = advance(plane.target, to);
      tile.columns.size = std::min(columns, plane.columns.size - index[0] * columns);
      tile.rows.size = std::min(rows, plane.rows.size - index[1] * rows);
      loop(tile);
      for (size_t i = 0; i < box.rank; ++i) {
        const CopyAxis& axis = box.axes[i];
        from += axis.source;
        to += axis.target;
        if (++index[i] < axis.size) break;
        index[i] = 0;
        from -= axis.size * axis.source;
        to -= axis.size * axis.target;
      }
    }
  });
}

}  // namespace

[[gnu::noinline]] void copy_elements(const Plane& plane) {
  Plane turned = plane;
  // A very short inner loop would be all overhead.
  if (plane.columns.size < 8 && plane.rows.size > plane.columns.size) std::swap(turned.rows, turned.columns);
  switch (plane.width) {
    case 1: return copy_elements_of<1>(turned);
    case 2: return copy_elements_of<2>(turned);
    case 4: return copy_elements_of<4>(turned);
    default: return copy_elements_of<8>(turned);
  }
}

[[gnu::noinline]] void copy_strided(const void* source, std::span<const int64_t> source_strides, void* target,
                                    std::span<const int64_t> target_strides, std::span<const int64_t> sizes,
                                    size_t width) {
  for (const int64_t size : sizes) {
    if (size == 0) return;
  }
  Box box;
  box.width = width;
  for (size_t i = sizes.size(); i-- > 0;) {
    if (sizes[i] == 1) continue;
    box.add({static_cast<size_t>(sizes[i]), static_cast<size_t>(source_strides[i]) * width,
             static_cast<size_t>(target_strides[i]) * width});
  }
  box.simplify();

  const CopyAxis inner = box.axes[0];
  const bool dense_target = inner.target == box.width;
  PlaneLoop loop = copy_elements;
  if (dense_target && inner.source == box.width) loop = copy_runs;
  if (dense_target && inner.source == 0) loop = fill_runs;
  const bool transposes = dense_target && loop == copy_elements && box.find_transposition();
  const Plane plane{static_cast<const std::byte*>(source), static_cast<std::byte*>(target), box.axes[1], inner,
                    box.width};

  const size_t tile = kTileBytes / box.width;
  size_t columns = std::min(inner.size, tile);
  size_t rows = tile / columns;
  if (transposes) {
    loop = transposing_loop(plane);
    // A tile cut from a thin plane is longer to make up for it, by whole vectors.
    columns = std::min(inner.size, tile / std::min(plane.rows.size, kTransposedTileSide) / 32 * 32);
    rows = std::max(kTransposedTileSide, tile / columns / 32 * 32);
  }
  copy_tiles(box, plane, loop, std::min(rows, plane.rows.size), columns);
}

void transpose(const void* source, void* target, size_t batch, size_t rows, size_t columns, size_t width) {
  const auto height = static_cast<int64_t>(rows);
  const auto length = static_cast<int64_t>(columns);
  const int64_t sizes[] = {static_cast<int64_t>(batch), length, height};
  const int64_t source_strides[] = {height * length, 1, length};
  const int64_t target_strides[] = {height * length, height, 1};
  copy_strided(source, source_strides, target, target_strides, sizes, width);
}

void copy_rows(const void* source, size_t source_stride, void* target, size_t target_stride, size_t rows,
               size_t bytes) {
  if (rows == 1 && bytes <= kTileBytes) return copy_bytes(source, target, bytes);
  const int64_t sizes[] = {static_cast<int64_t>(rows), static_cast<int64_t>(bytes)};
  const int64_t source_strides[] = {static_cast<int64_t>(source_stride), 1};
  const int64_t target_strides[] = {static_cast<int64_t>(target_stride), 1};
  copy_strided(source, source_strides, target, target_strides, sizes, 1);
}

[[gnu::noinline]] void copy_bytes(const void* source, void* target, size_t bytes) {
  copy_run(static_cast<const std::byte*>(source), static_cast<std::byte*>(target), bytes);
}

void fill(void* target, const void* element, size_t count, size_t width) {
  if (count * width <= kTileBytes) {
    return fill_runs(
        {static_cast<const std::byte*>(element), static_cast<std::byte*>(target), {1, 0, 0}, {count, 0, width}, width});
  }
  const int64_t sizes[] = {static_cast<int64_t>(count)};
  const int64_t source_strides[] = {0};
  const int64_t target_strides[] = {1};
  copy_strided(element, source_strides, target, target_strides, sizes, width);
}

}  // namespace weft::kernels
