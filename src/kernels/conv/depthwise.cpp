#include <algorithm>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/conv/convolution.h"
#include "kernels/elementwise/split_activation.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

struct Tap {
  size_t input, weight;  // Offsets in floats, the first for the run's first pixel.
};

// Neighbouring pixels of a row, for which the same taps fall inside the image.
struct Run {
  size_t pixels, channels;
  size_t pixel_stride;  // Of the input.
  const Tap* taps;
  size_t tap_count;
  const float* x;
  const float* weights;
  const float* bias;
  const float* residual;
  float* y;
  float low, high;
};

// Pixels by 4 * Vectors channels at a time, from `channel` on. Returns the first channel that is left. Where
// each Width taps lie side by side, and pixels Stride apart, an input is loaded once for all the pixels that read it.
template <size_t Pixels, size_t Vectors, size_t Width = 1, size_t Stride = 1>
[[gnu::noinline]] size_t filter_channels(const Run& run, size_t pixel, size_t channel) {
  constexpr size_t kColumns = (Pixels - 1) * Stride + Width;
  const size_t stride = run.pixel_stride, channels = run.channels;
  const size_t step = Width == 1 ? stride : channels;
  const Tap* const taps = run.taps;
  const Tap* const end = taps + run.tap_count;
  for (; channel + 4 * Vectors <= channels; channel += 4 * Vectors) {
    f32x4 sums[Pixels][Vectors];
    WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) {
      const f32x4 bias = run.bias != nullptr ? load(run.bias + channel + 4 * j) : f32x4{};
      WEFT_UNROLL for (size_t i = 0; i < Pixels; ++i) sums[i][j] = bias;
    }
    const float* const input = run.x + pixel * stride + channel;
    const float* const filter = run.weights + channel;
    for (const Tap* tap = taps; tap != end; tap += Width) {
      const float* x = input + tap->input;
      const float* w = filter + tap->weight;
      pin(x);
      f32x4 weights[Width][Vectors];
      WEFT_UNROLL for (size_t k = 0; k < Width; ++k, w += channels) {
        pin(w);
        WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) weights[k][j] = load_in_order(w + 4 * j);
      }
      WEFT_UNROLL for (size_t column = 0; column < kColumns; ++column) {
        WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) {
          const f32x4 v = load_in_order(x + 4 * j);
          WEFT_UNROLL for (size_t i = 0; i < Pixels; ++i) {
            if (column - i * Stride < Width) pin(sums[i][j] = madd(v, weights[column - i * Stride][j], sums[i][j]));
          }
        }
        if (column + 1 < kColumns) pin(x += step);
      }
    }
    const size_t at = pixel * channels + channel;
    if (run.residual != nullptr) {
      WEFT_UNROLL for (size_t i = 0; i < Pixels; ++i) {
        WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) sums[i][j] += load(run.residual + at + i * channels + 4 * j);
      }
    }
    const f32x4 low = load_splat(&run.low);
    const f32x4 high = load_splat(&run.high);
    float* y = run.y + at;
    WEFT_UNROLL for (size_t i = 0; i < Pixels; ++i, y += channels) {
      pin(y);
      WEFT_UNROLL for (size_t j = 0; j < Vectors; ++j) store(y + 4 * j, clamp(sums[i][j], low, high));
    }
  }
  return channel;
}

[[gnu::noinline]] void filter_last_channels(const Run& run, size_t pixel, size_t channel) {
  const size_t count = run.channels - channel;
  const size_t at = pixel * run.channels + channel;
  f32x4 sum = run.bias != nullptr ? load_partial(run.bias + channel, count) : f32x4{};
  for (size_t t = 0; t < run.tap_count; ++t) {
    sum = madd(load_partial(run.x + run.taps[t].input + pixel * run.pixel_stride + channel, count),
               load_partial(run.weights + run.taps[t].weight + channel, count), sum);
  }
  if (run.residual != nullptr) sum += load_partial(run.residual + at, count);
  store_partial(run.y + at, clamp(sum, splat(run.low), splat(run.high)), count);
}

using FourPixels = size_t (*)(const Run&, size_t pixel, size_t channel);

// Only pixels that see the filter's whole width come four at a time.
FourPixels choose_kernel(const Convolution& conv) {
  const Dim width = conv.dilations.dim(-1) == 1 ? conv.kernel.dim(-1) : 1, stride = conv.strides.dim(-1);
  if (width == 3 && stride <= 2) return stride == 1 ? filter_channels<4, 2, 3> : filter_channels<4, 2, 3, 2>;
  if (width == 5 && stride == 1) return filter_channels<4, 1, 5>;
  if (width == 7 && stride == 1) return filter_channels<4, 1, 7>;
  return filter_channels<4, 2>;
}

void filter_run(const Run& run, FourPixels four) {
  for (size_t pixel = 0; pixel < run.pixels;) {
    const size_t count = run.pixels - pixel >= 4 ? 4 : 1;
    const size_t done = count == 4 ? four(run, pixel, 0) : filter_channels<1, 4>(run, pixel, 0);
    for (const size_t end = pixel + count; pixel < end; ++pixel) {
      const size_t channel = done + 4 <= run.channels ? filter_channels<1, 1>(run, pixel, done) : done;
      if (channel < run.channels) filter_last_channels(run, pixel, channel);
    }
  }
}

// The taps of all axes but the last that fall inside the image for one row of the output, at x = 0.
size_t row_taps(const Convolution& conv, size_t row, Tap* taps) {
  size_t count = 1;
  size_t input_stride = conv.input.size(-1) * conv.input_channels;
  size_t weight_stride = conv.kernel.size(-1) * conv.input_channels;
  taps[0] = {0, 0};
  for (size_t axis = conv.input.rank() - 1; axis-- > 0;) {
    const auto size = static_cast<size_t>(conv.output[axis]);
    const Dim origin = static_cast<Dim>(row % size) * conv.strides[axis] - conv.pads_begin[axis];
    const Dim first = origin < 0 ? ceil_div(-origin, conv.dilations[axis]) : 0;
    const Dim last = std::min(conv.kernel[axis], ceil_div(conv.input[axis] - origin, conv.dilations[axis]));
    if (last <= first) return 0;
    for (auto k = static_cast<size_t>(last - first); k-- > 0;) {
      const Dim tap = first + static_cast<Dim>(k);
      const auto position = static_cast<size_t>(origin + tap * conv.dilations[axis]);
      for (size_t i = 0; i < count; ++i) {
        taps[k * count + i] = {taps[i].input + position * input_stride,
                               taps[i].weight + static_cast<size_t>(tap) * weight_stride};
      }
    }
    count *= static_cast<size_t>(last - first);
    row /= size;
    input_stride *= static_cast<size_t>(conv.input[axis]);
    weight_stride *= static_cast<size_t>(conv.kernel[axis]);
  }
  for (size_t i = 0; i < count; ++i) taps[i].input += row * input_stride;
  return count;
}

// Pixels [x, end) of one row. `outer` and `taps` each have room for the whole filter.
void filter_row(const Convolution& conv, Run& run, size_t row, Dim x, Dim end, Tap* outer, Tap* taps) {
  const size_t outer_count = row_taps(conv, row, outer);
  const size_t last_axis = conv.input.rank() - 1;
  const Dim width = conv.input[last_axis];
  const Dim stride = conv.strides[last_axis];
  const Dim dilation = conv.dilations[last_axis];
  const Dim kernel = conv.kernel[last_axis];
  const FourPixels four = choose_kernel(conv);
  while (x < end) {
    const Dim origin = x * stride - conv.pads_begin[last_axis];
    const Dim first = origin < 0 ? ceil_div(-origin, dilation) : 0;
    const Dim last = std::min(kernel, ceil_div(width - origin, dilation));
    const Dim pixels = first == 0 && last == kernel ? (width - 1 - origin - (kernel - 1) * dilation) / stride + 1 : 1;
    run.tap_count = 0;
    for (size_t i = 0; i < outer_count; ++i) {
      for (Dim k = first; k < last; ++k) {
        taps[run.tap_count++] = {outer[i].input + static_cast<size_t>(origin + k * dilation) * run.channels,
                                 outer[i].weight + static_cast<size_t>(k) * run.channels};
      }
    }
    const size_t at = (row * static_cast<size_t>(conv.output[last_axis]) + static_cast<size_t>(x)) * run.channels;
    run.pixels = static_cast<size_t>(std::min(pixels, end - x));
    run.y = conv.y + at;
    if (conv.epilogue.residual != nullptr) run.residual = conv.epilogue.residual + at;
    filter_run(run, four);
    x += static_cast<Dim>(run.pixels);
  }
}

}  // namespace

void depthwise(const Convolution& conv, const float* weights) {
  const size_t channels = conv.input_channels;
  const size_t taps = conv.kernel.count();
  const size_t width = conv.output.size(-1);
  // Long rows, as in audio, are cut up so that threads can share them.
  constexpr size_t kSegment = 128;
  const size_t segments = ceil_div(width, kSegment);
  const size_t rows = conv.batch * conv.output.count() / width;
  const Scratch scratch = Scratch::of<Tap>(2 * static_cast<int64_t>(taps));
  const SplitActivation after(conv.epilogue.activation);

  parallel_for(rows * segments, std::min(width, kSegment) * channels * taps / 2,
               [&](size_t begin, size_t end, size_t thread) {
                 Tap* lists = scratch.get<Tap>(thread);
                 Run run = {.channels = channels,
                            .pixel_stride = conv.strides.size(-1) * channels,
                            .taps = lists + taps,
                            .x = conv.x,
                            .weights = weights,
                            .bias = conv.epilogue.bias,
                            .low = after.low,
                            .high = after.high};
                 for (size_t item = begin; item < end; ++item) {
                   const size_t row = item / segments;
                   const size_t x = item % segments * kSegment;
                   const size_t count = std::min(kSegment, width - x);
                   filter_row(conv, run, row, static_cast<Dim>(x), static_cast<Dim>(x + count), lists, lists + taps);
                   after.finish(conv.y + (row * width + x) * channels, count * channels);
                 }
               });
}

}  // namespace weft::kernels
