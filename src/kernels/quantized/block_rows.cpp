#include "kernels/quantized/block_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "kernels/quantized/integer_tiles.h"

namespace weft::kernels {
namespace {

using namespace simd;

// Keeps the reciprocal of a group's scale finite.
constexpr float kLeastMagnitude = 0x1p-110F;
// Keeps the sums of a row, and of its products with the quantised values, finite.
constexpr float kMostMagnitude = 0x1p100F;

// The last vector is filled up with zeros.
template <class Visit>
WEFT_INLINE void for_each_magnitude(const float* row, size_t k, Visit visit) {
  // V8 would make the mask of `abs` again for each vector.
  const i32x4 mask = opaque_splat(INT32_MAX);
  for (; k >= 4; k -= 4, row += 4) visit(as<f32x4>(as<i32x4>(load(row)) & mask));
  if (k > 0) visit(abs(load_partial(row, k)));
}

// The elements up to some bound. Zeros are not counted, or most of what a Relu leaves would be outliers.
struct Bulk {
  float magnitude, count;
};

[[gnu::noinline]] Bulk bulk_of(const float* row, size_t k, float bound) {
  f32x4 sums = {};
  i32x4 counts = {};
  for_each_magnitude(row, k, [&](f32x4 all) {
    const auto v = as<f32x4>(as<i32x4>(all) & (all <= bound));
    sums += v;
    counts -= v != 0;
  });
  return {sum_lanes(sums), sum_lanes(to_float(counts))};
}

// How many elements are below `bound`, zeros aside.
[[gnu::noinline]] float count_below(const float* row, size_t k, float bound) {
  i32x4 counts = {};
  for_each_magnitude(row, k, [&](f32x4 v) { counts -= (v < bound) & (v != 0); });
  return sum_lanes(to_float(counts));
}

WEFT_INLINE bool is_whole(float x) { return x == __builtin_floorf(x); }

[[gnu::noinline]] bool keeps_whole_numbers(const float* x, size_t count, float threshold) {
  return std::all_of(x, x + count, [=](float value) { return is_whole(value) || !(std::abs(value) <= threshold); });
}

// Magnitudes have the order of their bits, and integers compare in one instruction.
WEFT_INLINE i32x4 larger(i32x4 a, i32x4 b) { return __builtin_elementwise_max(a, b); }

// A low byte that reads as negative has borrowed from the high one.
WEFT_INLINE u32x4 split_bytes(i16x8 elements) {
  const auto v = as<i8x16>(elements + ((elements >> 7 & 1) << 8));
  return as<u32x4>(__builtin_shufflevector(v, v, 0, 4, 8, 12, 2, 6, 10, 14, 1, 5, 9, 13, 3, 7, 11, 15));
}

// Returns a bit for each element that it left out.
template <size_t kGroup>
[[gnu::noinline]] uint32_t round_group(const float* x, float threshold, const RowFormat& format, uint32_t* words) {
  constexpr size_t kVectors = kGroup / 4;
  const f32x4 bound = splat(threshold);
  f32x4 kept[kVectors];
  i32x4 largest = as<i32x4>(splat(kLeastMagnitude));
  uint32_t left_out = 0;
#pragma unroll
  for (size_t i = 0; i < kVectors; ++i) {
    const f32x4 v = load(x + 4 * i);
    const i32x4 outside = ~(abs(v) <= bound);
    left_out |= lane_bits(outside) << (4 * i);
    kept[i] = as<f32x4>(as<i32x4>(v) & ~outside);
    largest = larger(largest, as<i32x4>(abs(v)) & ~outside);
  }
  largest = larger(largest, __builtin_shufflevector(largest, largest, 2, 3, 0, 1));
  largest = larger(largest, __builtin_shufflevector(largest, largest, 1, 0, 3, 2));

  // add_steps adds a weight to each int16.
  const float limit = format.digits == Digits::kInt8 ? 127 : 32767 - 255;
  // Whole numbers that fit, such as a mask, stay as they are, so that their sums are exact.
  float magnitude = as<f32x4>(largest)[0];
  if (magnitude <= limit && is_whole(magnitude) && keeps_whole_numbers(x, kGroup, threshold)) magnitude = limit;
  const f32x4 inverse = splat(limit / magnitude);
  const f32x4 bias = opaque_splat(kRoundingBias);
  i32x4 sums = {};
#pragma unroll
  for (size_t i = 0; i < kVectors; i += 4) {
    const i16x8 low = narrow(round_small(kept[i] * inverse, bias), round_small(kept[i + 1] * inverse, bias));
    const i16x8 high = narrow(round_small(kept[i + 2] * inverse, bias), round_small(kept[i + 3] * inverse, bias));
    sums += add_pairs(as<u32x4>(low)) + add_pairs(as<u32x4>(high));
    // The low nibbles of a word of weights are its even elements.
    if (format.digits == Digits::kInt8) {
      const i8x16 v = narrow(low, high);
      store(words + i, as<u32x4>(__builtin_shufflevector(v, v, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15)));
    } else if (kFastByteDot && format.digits == Digits::kTwoBytes) {
      store(words + 2 * i, split_bytes(low));
      store(words + 2 * i + 4, split_bytes(high));
    } else {
      store(words + 2 * i, as<u32x4>(low));
      store(words + 2 * i + 4, as<u32x4>(high));
    }
  }
  const float scale = magnitude / limit;
  uint32_t* tail = words + format.steps();
  tail[0] = 0;
  tail[1] = std::bit_cast<uint32_t>(scale);
  tail[2] = std::bit_cast<uint32_t>(-sum_lanes(to_float(sums)) * scale);
  if (format.digits == Digits::kInt16) pair_up(reinterpret_cast<int16_t*>(words), kGroup, format.bits);
  return left_out;
}

size_t round_groups(const float* row, size_t k, const RowFormat& format, float threshold, uint32_t* groups,
                    Outlier* outliers) {
  const auto round = format.group == kMaxGroup ? round_group<kMaxGroup> : round_group<kMaxGroup / 2>;
  size_t found = 0;
  float padded[kMaxGroup] = {};
  for (size_t first = 0; first < k; first += format.group, groups += format.group_words()) {
    const float* x = row + first;
    if (k - first < format.group) x = static_cast<const float*>(std::memcpy(padded, x, (k - first) * sizeof(float)));
    for (uint32_t left_out = round(x, threshold, format, groups); left_out != 0; left_out &= left_out - 1) {
      const int i = std::countr_zero(left_out);
      outliers[found++] = {static_cast<uint32_t>(first + i), x[i]};
    }
  }
  return found;
}

}  // namespace

size_t round_row(const float* row, size_t k, const RowFormat& format, float outlier_ratio, uint32_t* groups,
                 Outlier* outliers) {
  for (float bound = kMostMagnitude;;) {
    const Bulk bulk = bulk_of(row, k, bound);
    // Among a few elements none stands far above the mean, whatever their range.
    if (bulk.count <= kMaxGroup) return round_groups(row, k, format, 0, groups, outliers);
    const float mean = bulk.magnitude / bulk.count;
    // Features in different units, such as prices beside flags, are too many to be outliers, yet the small ones would
    // keep only a few bits. So the large ones are left out.
    if (count_below(row, k, mean / 256) > bulk.count / 8) {
      bound = mean;
      continue;
    }
    const float threshold = std::min(outlier_ratio * mean, bound);
    const size_t found = round_groups(row, k, format, threshold, groups, outliers);
    float left_out = 0;
    for (const Outlier& outlier : std::span(outliers, found)) {
      if (std::abs(outlier.value) <= bound) left_out += std::abs(outlier.value);
    }
    // Outliers that make up nearly all of the mean hide the next largest, so the mean is taken again without them.
    if (left_out <= bulk.magnitude * (15.0F / 16)) return found;
    bound = threshold;
  }
}

}  // namespace weft::kernels
