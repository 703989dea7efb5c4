#include "kernels/conv/winograd_guard.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>

#include "core/checked.h"
#include "core/parallel.h"

namespace weft::kernels {
namespace {

using namespace simd;

constexpr float kMostFilterMagnitude = 0x1p30F;
// Even a channel that no filter reads must not overflow in the transform.
constexpr float kLeastGain = 0x1p-60F;

struct FilterSummary {
  float magnitude;  // The sum of the weights' magnitudes.
  size_t zeros;
  bool has_both_signs;
  bool counts;  // Every weight is a multiple of 1/256, so sums of whole numbers are exact.
};

[[gnu::noinline]] FilterSummary summarize(const float* weights, size_t count) {
  f32x4 magnitude = {};
  f32x4 lowest = {};
  f32x4 highest = {};
  f32x4 fractions = {};
  i32x4 zeros = {};
  for (size_t i = 0; i < count; i += 4) {
    const f32x4 w = load(weights + i);
    magnitude += abs(w);
    lowest = min(lowest, w);
    highest = max(highest, w);
    fractions += w * 256 - __builtin_elementwise_floor(w * 256);
    zeros -= w == 0;
  }
  return {.magnitude = sum_lanes(magnitude),
          .zeros = static_cast<size_t>(__builtin_reduce_add(zeros)),
          .has_both_signs = max_lanes(-lowest) > 0 && max_lanes(highest) > 0,
          .counts = sum_lanes(fractions) == 0};
}

[[gnu::noinline]] void add_magnitudes(const float* weights, float factor, size_t count, float* sums) {
  for (size_t i = 0; i < count; i += 4) store(sums + i, abs(load(weights + i)) * factor + load(sums + i));
}

// How many input channels a filter does not read at all.
size_t ignored_channels(const float* filter, size_t taps, size_t channels) {
  size_t count = 0;
  for (const float* kernel = filter; kernel != filter + channels * taps; kernel += taps) {
    if (std::all_of(kernel, kernel + taps, [](float weight) { return weight == 0; })) ++count;
  }
  return count;
}

// Four pixels at a time, so that one transposition replaces four sums across lanes.
[[gnu::noinline]] void measure(const float* x, const float* gains, size_t channels, size_t pixels, float* magnitudes) {
  for (size_t first = 0; first < pixels; first += 4) {
    const float* rows[4];
    f32x4 sums[4] = {};
    WEFT_UNROLL for (size_t i = 0; i < 4; ++i) rows[i] = x + std::min(first + i, pixels - 1) * channels;
    for (size_t c = 0; c < channels; c += 4) {
      const f32x4 gain = load(gains + c);
      WEFT_UNROLL for (size_t i = 0; i < 4; ++i) sums[i] = madd(abs(load(rows[i] + c)), gain, sums[i]);
    }
    transpose4(sums[0], sums[1], sums[2], sums[3]);
    store(magnitudes + first, (sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
}

}  // namespace

Buffer winograd_gains(const float* weights, size_t taps, size_t input_channels, size_t output_channels) {
  const size_t count = input_channels * taps;
  const Buffer share_buffer = Buffer::of<float>(static_cast<int64_t>(count));
  float* const shares = share_buffer.data<float>();
  std::memset(shares, 0, count * sizeof(float));
  size_t most_zeros = 0;
  size_t most_ignored = 0;
  for (size_t output = 0; output < output_channels; ++output) {
    const FilterSummary filter = summarize(weights + output * count, count);
    if (filter.zeros == count) continue;
    if (!(filter.magnitude < kMostFilterMagnitude) || !filter.has_both_signs || filter.counts) return {};
    most_zeros = std::max(most_zeros, filter.zeros);
    if (filter.zeros >= taps)
      most_ignored = std::max(most_ignored, ignored_channels(weights + output * count, taps, input_channels));
    add_magnitudes(weights + output * count, 1 / std::max(filter.magnitude, 0x1p-126F), count, shares);
  }

  Buffer gain_buffer = Buffer::of<float>(static_cast<int64_t>(input_channels));
  float* const gains = gain_buffer.data<float>();
  float largest = kLeastGain;
  size_t unread_channels = 0;
  for (size_t c = 0; c < input_channels; ++c) {
    const std::span<const float> channel(shares + c * taps, taps);
    gains[c] = std::accumulate(channel.begin(), channel.end(), 0.0F);
    largest = std::max(largest, gains[c]);
    if (gains[c] == 0) {
      ++unread_channels;
    } else if (std::ranges::contains(channel, 0.0F)) {
      return {};  // No filter reads this tap.
    }
  }
  // A filter that ignores a channel, or has many zeros, reads only part of a window, whose magnitude then says little.
  const size_t unread_weights = unread_channels * taps;
  if (most_ignored > unread_channels || 4 * most_zeros >= count + 3 * unread_weights) return {};
  for (size_t c = 0; c < input_channels; ++c) gains[c] = std::max(gains[c] / largest, kLeastGain);
  return gain_buffer;
}

Buffer pixel_magnitudes(const Convolution& conv, const float* gains) {
  constexpr size_t kChunk = 64;
  const size_t pixels = conv.batch * conv.input.count();
  const size_t channels = conv.input_channels;
  Buffer buffer = Buffer::of<float>(round_up<int64_t>(static_cast<int64_t>(pixels), 4));
  float* const magnitudes = buffer.data<float>();
  parallel_for(ceil_div(pixels, kChunk), kChunk * channels, [&](size_t begin, size_t end) {
    for (size_t first = begin * kChunk; first < end * kChunk; first += kChunk)
      measure(conv.x + first * channels, gains, channels, std::min(kChunk, pixels - first), magnitudes + first);
  });
  return buffer;
}

}  // namespace weft::kernels
