// Transposition in registers. Riffling n elements like a deck of cards moves element i to 2i mod (n - 1), so riffling
// a dense [2^k, m] matrix k times transposes it, for any m. Each step is one unpack instruction per vector.
#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/movement/copy_plane.h"
#include "kernels/simd/plain_loop.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using simd::Vector;

template <class T>
constexpr size_t kLanes = 16 / sizeof(T);

template <class T>
WEFT_INLINE Vector<T> load_at(const std::byte* base, size_t offset) {
  return simd::as<Vector<T>>(simd::load(reinterpret_cast<const uint8_t*>(advance(base, offset))));
}

template <class V>
WEFT_INLINE void store_at(std::byte* base, size_t offset, V vector) {
  simd::store(reinterpret_cast<uint8_t*>(advance(base, offset)), simd::as<simd::u8x16>(vector));
}

// Alternates the lanes of the low or high halves.
template <size_t kHalf, class V, size_t... kLane>
WEFT_INLINE V zip(V a, V b, std::index_sequence<kLane...>) {
  constexpr size_t kCount = sizeof...(kLane);
  return __builtin_shufflevector(a, b, (kHalf * kCount / 2 + kLane / 2 + kLane % 2 * kCount)...);
}

// The even or odd lanes of both.
template <size_t kParity, class V, size_t... kLane>
WEFT_INLINE V unzip(V a, V b, std::index_sequence<kLane...>) {
  return __builtin_shufflevector(a, b, (2 * kLane + kParity)...);
}

// Turns [kSide, m] into [m, kSide], or back if kUndo.
template <class T, size_t kSide, bool kUndo = false, size_t kCount>
WEFT_INLINE void riffle(Vector<T> (&v)[kCount]) {
  constexpr std::make_index_sequence<kLanes<T>> kEach;
  // Unrolled, the rounds would be merged into general shuffles, which V8 makes from several instructions each.
  WEFT_PLAIN_LOOP
  for (int round = std::countr_zero(kSide); round > 0; --round) {
    Vector<T> next[kCount];
#pragma unroll
    for (size_t i = 0; i < kCount / 2; ++i) {
      if constexpr (kUndo) {
        next[i] = unzip<0>(v[2 * i], v[2 * i + 1], kEach);
        next[i + kCount / 2] = unzip<1>(v[2 * i], v[2 * i + 1], kEach);
      } else {
        next[2 * i] = zip<0>(v[i], v[i + kCount / 2], kEach);
        next[2 * i + 1] = zip<1>(v[i], v[i + kCount / 2], kEach);
      }
    }
#pragma unroll
    for (size_t i = 0; i < kCount; ++i) v[i] = next[i];
  }
}

// In each loop below, the last block along a side steps back to overlap the one before it.
template <class T>
void transpose_squares(const Plane& plane) {
  constexpr size_t kSide = kLanes<T>;
  const auto [source, target, rows, columns, width] = plane;
  if (rows.size < kSide || columns.size < kSide) return copy_elements(plane);
  for (size_t next_row = 0; next_row < rows.size; next_row += kSide) {
    const size_t row = std::min(next_row, rows.size - kSide);
    WEFT_PLAIN_LOOP
    for (size_t next_column = 0; next_column < columns.size; next_column += kSide) {
      const size_t column = std::min(next_column, columns.size - kSide);
      const std::byte* from = advance(source, column * columns.source + row * sizeof(T));
      std::byte* to = advance(target, row * rows.target + column * sizeof(T));
      Vector<T> v[kSide];
#pragma unroll
      for (size_t i = 0; i < kSide; ++i) v[i] = load_at<T>(from, i * columns.source);
      if constexpr (std::is_same_v<T, float>) {
        simd::transpose4(v[0], v[1], v[2], v[3]);
      } else {
        riffle<T, kSide>(v);
      }
#pragma unroll
      for (size_t i = 0; i < kSide; ++i) store_at(to, i * rows.target, v[i]);
    }
  }
}

// Dense pixels to one row per channel.
template <class T, size_t kChannels>
void split_channels(const Plane& plane) {
  constexpr size_t kPixels = 2 * kLanes<T>;
  const auto [source, target, rows, columns, width] = plane;
  if (columns.size < kPixels) return copy_elements(plane);
  WEFT_PLAIN_LOOP
  for (size_t next = 0; next < columns.size; next += kPixels) {
    const size_t offset = std::min(next, columns.size - kPixels) * sizeof(T);
    Vector<T> v[2 * kChannels];
#pragma unroll
    for (size_t i = 0; i < 2 * kChannels; ++i) v[i] = load_at<T>(source + offset * kChannels, i * 16);
    riffle<T, kPixels>(v);
#pragma unroll
    for (size_t i = 0; i < 2 * kChannels; ++i) store_at(target + offset, i / 2 * rows.target + i % 2 * 16, v[i]);
  }
}

template <class T, size_t kChannels>
void merge_channels(const Plane& plane) {
  constexpr size_t kPixels = 2 * kLanes<T>;
  const auto [source, target, rows, columns, width] = plane;
  if (rows.size < kPixels) return copy_elements(plane);
  WEFT_PLAIN_LOOP
  for (size_t next = 0; next < rows.size; next += kPixels) {
    const size_t offset = std::min(next, rows.size - kPixels) * sizeof(T);
    Vector<T> v[2 * kChannels];
#pragma unroll
    for (size_t i = 0; i < 2 * kChannels; ++i) v[i] = load_at<T>(source + offset, i / 2 * columns.source + i % 2 * 16);
    if constexpr (std::has_single_bit(kChannels)) {
      riffle<T, kChannels>(v);
    } else {
      riffle<T, kPixels, true>(v);
    }
#pragma unroll
    for (size_t i = 0; i < 2 * kChannels; ++i) store_at(target + offset * kChannels, i * 16, v[i]);
  }
}

// Sides too short for a square that are common all the same: complex numbers, RGB and RGBA.
struct ChannelLoops {
  size_t width, channels;
  PlaneLoop split, merge;
};

template <class T, size_t kChannels>
constexpr ChannelLoops kLoopsFor = {sizeof(T), kChannels, split_channels<T, kChannels>, merge_channels<T, kChannels>};

constexpr ChannelLoops kChannelLoops[] = {kLoopsFor<float, 2>, kLoopsFor<float, 3>, kLoopsFor<uint8_t, 3>,
                                          kLoopsFor<uint8_t, 4>};

}  // namespace

PlaneLoop transposing_loop(const Plane& plane) {
  for (const auto& [width, channels, split, merge] : kChannelLoops) {
    if (width != plane.width) continue;
    if (plane.rows.size == channels && plane.columns.source == channels * width) return split;
    if (plane.columns.size == channels && plane.rows.target == channels * width) return merge;
  }
  switch (plane.width) {
    case 1: return transpose_squares<uint8_t>;
    case 2: return transpose_squares<uint16_t>;
    case 4: return transpose_squares<float>;
    default: return transpose_squares<uint64_t>;
  }
}

}  // namespace weft::kernels
