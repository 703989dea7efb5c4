#include "kernels/block_rows.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "kernels/integer_tiles.h"

namespace weft::kernels {
namespace {

using namespace simd;

constexpr size_t kMaxGroup = 32;

// Transformers have a few activations far larger than the rest. Leaving out those above this many times the row's
// mean magnitude, about one in a hundred, cuts the error in a decoder's logits about fourfold.
constexpr float kOutlierRatio = 6;

// Keeps the reciprocal of a group's scale finite.
constexpr float kLeastMagnitude = 0x1p-110F;

// Zeros are not counted, or most of what a Relu leaves would be outliers.
float outlier_threshold(const float* row, size_t k) {
  f32x4 sums = {};
  i32x4 counts = {};
  for (size_t i = 0; i + 4 <= k; i += 4) {
    const f32x4 v = load(row + i);
    sums += abs(v);
    counts -= v != 0;
  }
  return kOutlierRatio * sum_lanes(sums) / sum_lanes(to_float(counts));
}

// Compares bits, by which NaN is the largest.
WEFT_INLINE float largest_magnitude(const float* x, size_t count) {
  i32x4 largest = {};
  for (size_t i = 0; i < count; i += 4) largest = __builtin_elementwise_max(largest, as<i32x4>(abs(load(x + i))));
  return std::bit_cast<float>(std::max({largest[0], largest[1], largest[2], largest[3]}));
}

void round_group(const float* x, float largest, const RowFormat& format, uint32_t* words) {
  // sum_tile adds a weight to each int16.
  const float limit = format.bytes ? 127 : 32767 - 255;
  const bool finite = largest <= std::numeric_limits<float>::max();
  const float scale = finite ? std::max(largest, kLeastMagnitude) / limit : std::numeric_limits<float>::quiet_NaN();
  const f32x4 inverse = splat(1 / scale);
  const f32x4 bias = opaque_splat(kRoundingBias);
  u32x4 sums = {};
  int16_t levels[kMaxGroup];
  for (size_t i = 0; i < format.group; i += 8) {
    const i16x8 v = narrow(round_small(load(x + i) * inverse, bias), round_small(load(x + i + 4) * inverse, bias));
    sums += as<u32x4>(add_pairs(as<u32x4>(v)));
    store(levels + i, v);
  }
  if (!format.bytes) pair_up(levels, format.group, format.bits);
  for (size_t i = 0; i < format.group; i += 16) {
    if (format.bytes) {
      // The low nibbles of a word of weights are its even elements.
      const i8x16 v = narrow(load(levels + i), load(levels + i + 8));
      store(words + i / 4,
            as<u32x4>(__builtin_shufflevector(v, v, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15)));
    } else {
      store(words + i / 2, load_as<u32x4>(levels + i));
      store(words + i / 2 + 4, load_as<u32x4>(levels + i + 8));
    }
  }
  const auto sum = static_cast<int32_t>(sums[0] + sums[1] + sums[2] + sums[3]);
  words[format.steps()] = 0;
  words[format.steps() + 1] = std::bit_cast<uint32_t>(scale);
  words[format.steps() + 2] = std::bit_cast<uint32_t>(static_cast<float>(sum) * scale);
}

}  // namespace

size_t round_row(const float* row, size_t k, const RowFormat& format, uint32_t* groups, Outlier* outliers) {
  const float threshold = outliers != nullptr ? outlier_threshold(row, k) : std::numeric_limits<float>::infinity();
  size_t found = 0;
  float copy[kMaxGroup];
  for (size_t first = 0; first < k; first += format.group, groups += format.group_words()) {
    const float* x = row + first;
    if (k - first < format.group) {
      std::memset(copy, 0, sizeof copy);
      x = static_cast<const float*>(std::memcpy(copy, x, (k - first) * sizeof(float)));
    }
    float largest = largest_magnitude(x, format.group);
    if (outliers != nullptr && largest > threshold && largest <= std::numeric_limits<float>::max()) {
      uint32_t marked = 0;
      for (size_t i = 0; i < format.group; i += 4) {
        const f32x4 v = load(x + i);
        marked |= lane_bits(abs(v) > threshold) << i;
        store(copy + i, v);
      }
      for (; marked != 0 && found < most_outliers(k); marked &= marked - 1) {
        const int i = std::countr_zero(marked);
        outliers[found++] = {static_cast<uint32_t>(first + i), copy[i]};
        copy[i] = 0;
      }
      x = copy;
      largest = largest_magnitude(x, format.group);
    }
    round_group(x, largest, format, groups);
  }
  return found;
}

}  // namespace weft::kernels
