#include "kernels/reduction/rank.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/parallel.h"
#include "kernels/movement/copy.h"
#include "kernels/simd/plain_loop.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

struct Ranked {
  uint64_t key;
  uint32_t index;
};

// Up to this many, insertion beats counting.
constexpr size_t kFew = 32;

template <class Bits, class Float>
WEFT_INLINE Bits float_key(Float value) {
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  if (__builtin_isnan(value)) return ~Bits{0};
  const auto bits = std::bit_cast<Bits>(value);
  return (bits & kSign) != 0 ? Bits{0} - bits : bits | kSign;
}

WEFT_INLINE uint64_t key_at(const void* values, DType dtype, size_t index) {
  if (dtype == DType::kFloat32) return float_key<uint32_t>(static_cast<const float*>(values)[index]);
  if (dtype == DType::kFloat64) return float_key<uint64_t>(static_cast<const double*>(values)[index]);
  return static_cast<const uint64_t*>(values)[index] ^ (dtype == DType::kInt64 ? uint64_t{1} << 63 : 0);
}

// Puts `item` among the `count` sorted items before it, after any that it equals.
WEFT_INLINE void insert(Ranked* items, size_t count, Ranked item) {
  for (; count > 0 && items[count - 1].key > item.key; --count) items[count] = items[count - 1];
  items[count] = item;
}

// A stable radix sort, on those bytes in which the keys differ.
[[gnu::noinline]] void sort(Ranked* items, size_t count, Ranked* spare) {
  if (count <= kFew) {
    WEFT_PLAIN_LOOP
    for (size_t i = 1; i < count; ++i) insert(items, i, items[i]);
    return;
  }
  uint64_t differing = 0;
  WEFT_PLAIN_LOOP
  for (size_t i = 1; i < count; ++i) differing |= items[i].key ^ items[0].key;
  Ranked* from = items;
  WEFT_PLAIN_LOOP
  for (int shift = 0; shift < 64; shift += 8) {
    if ((differing >> shift & 0xff) == 0) continue;
    uint32_t starts[256] = {};
    WEFT_PLAIN_LOOP
    for (size_t i = 0; i < count; ++i) ++starts[from[i].key >> shift & 0xff];
    uint32_t total = 0;
    WEFT_PLAIN_LOOP
    for (uint32_t& start : starts) total += std::exchange(start, total);
    WEFT_PLAIN_LOOP
    for (size_t i = 0; i < count; ++i) spare[starts[from[i].key >> shift & 0xff]++] = from[i];
    std::swap(from, spare);
  }
  if (from != items) copy_bytes(from, items, count * sizeof(Ranked));
}

// The first index from `next` on whose value may beat `bar`. `sign` is -1 if smaller is better.
[[gnu::noinline]] size_t skip_beaten(const float* row, size_t next, size_t length, float bar, float sign) {
  const simd::f32x4 signs = simd::splat(sign);
  const simd::f32x4 bars = simd::splat(bar * sign);
  const auto beaten = [&](size_t i) { return simd::load(row + i) * signs <= bars; };
  for (; next + 16 <= length; next += 16) {
    const auto all = simd::as<simd::i64x2>(beaten(next) & beaten(next + 4) & beaten(next + 8) & beaten(next + 12));
    if ((all[0] & all[1]) != -1) break;
  }
  while (next < length && row[next] * sign <= bar * sign) ++next;
  return next;
}

struct Selection {
  DType dtype;
  size_t length, stride, k;
  bool largest;

  // Candidates collect until there are this many, and are then cut back to the best k, the worst of which sets a bar
  // that few later elements pass.
  size_t capacity() const { return k <= kFew ? k : std::min(length, k + std::min(length - k, k + 256)); }

  [[gnu::noinline]] void select(const void* row, Ranked* best) const {
    const size_t room = capacity();
    const uint64_t flip = largest ? ~uint64_t{0} : 0;
    const auto candidate = [&](size_t i) {
      return Ranked{key_at(row, dtype, i * stride) ^ flip, static_cast<uint32_t>(i)};
    };
    WEFT_PLAIN_LOOP
    for (size_t i = 0; i < room; ++i) best[i] = candidate(i);
    sort(best, room, best + room);
    size_t count = k;
    for (size_t i = room; i < length; ++i) {
      if (dtype == DType::kFloat32 && stride == 1) {
        const auto* floats = static_cast<const float*>(row);
        i = skip_beaten(floats, i, length, floats[best[k - 1].index], largest ? 1 : -1);
        if (i == length) break;
      }
      const Ranked item = candidate(i);
      if (item.key >= best[k - 1].key) continue;
      if (room == k) {
        insert(best, k - 1, item);
        continue;
      }
      best[count++] = item;
      if (count == room) sort(best, std::exchange(count, k), best + room);
    }
    if (count > k) sort(best, count, best + room);
  }
};

}  // namespace

void make_keys(const void* values, DType dtype, uint64_t* keys, size_t count) {
  WEFT_PLAIN_LOOP
  for (size_t i = 0; i < count; ++i) keys[i] = key_at(values, dtype, i);
}

void sort_rows(const uint64_t* keys, size_t rows, size_t columns, uint32_t* order) {
  const Buffer memory = Buffer::of<Ranked>(2 * static_cast<int64_t>(rows));
  auto* items = memory.data<Ranked>();
  WEFT_PLAIN_LOOP
  for (size_t i = 0; i < rows; ++i) items[i].index = static_cast<uint32_t>(i);
  for (size_t column = columns; column-- > 0;) {
    WEFT_PLAIN_LOOP
    for (size_t i = 0; i < rows; ++i) items[i].key = keys[items[i].index * columns + column];
    sort(items, rows, items + rows);
  }
  WEFT_PLAIN_LOOP
  for (size_t i = 0; i < rows; ++i) order[i] = items[i].index;
}

void top_k(const void* source, DType dtype, AxisSplit split, size_t k, bool largest, void* values, int64_t* indices) {
  if (k == 0) return;
  const Selection selection{dtype, split.length, split.inner, k, largest};
  const size_t width = width_of(dtype);
  const Scratch scratch = Scratch::of<Ranked>(2 * static_cast<int64_t>(selection.capacity()));
  parallel_for(split.outer * split.inner, split.length + 32 * k, [&](size_t begin, size_t end, size_t thread) {
    auto* best = scratch.get<Ranked>(thread);
    for (size_t line = begin; line < end; ++line) {
      const size_t block = line / split.inner;
      const size_t offset = line % split.inner;
      const std::byte* row =
          static_cast<const std::byte*>(source) + (block * split.length * split.inner + offset) * width;
      selection.select(row, best);
      WEFT_PLAIN_LOOP
      for (size_t i = 0; i < k; ++i) {
        const size_t place = (block * k + i) * split.inner + offset;
        indices[place] = best[i].index;
        copy_bytes(row + best[i].index * split.inner * width, static_cast<std::byte*>(values) + place * width, width);
      }
    }
  });
}

}  // namespace weft::kernels
