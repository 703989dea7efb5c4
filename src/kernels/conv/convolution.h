#pragma once

#include <cstddef>
#include <cstdint>

#include "core/buffer.h"
#include "core/shape.h"
#include "kernels/gemm/gemm.h"

// float32 convolutions of channels-last images. All are parallel.
namespace weft::kernels {

// Each list has one entry per spatial axis. Beyond the input lie zeros.
struct Convolution {
  size_t batch, input_channels, output_channels;
  Shape input, output;
  Shape kernel, strides, dilations, pads_begin;
  const float* x;
  float* y;
  Epilogue epilogue;
};

// One filter per channel. `weights` is [taps, channels].
void depthwise(const Convolution& conv, const float* weights);
// The gradient of those weights, over two axes, from that of the output. It goes to `y`. No size may be zero.
void depthwise_gradient(const Convolution& conv, const float* dy);

// How much each input channel counts in the outputs, or no buffer if Winograd's algorithm does not suit the filters.
// It suits dense ones of both signs, as training makes them. Those that count, average or pick are exact in ways that
// a model may rely on. `weights` is [output_channels, input_channels, taps].
Buffer winograd_gains(const float* weights, size_t taps, size_t input_channels, size_t output_channels);

struct WinogradWeights {
  const float* transformed;
  const float* gains;
};

// Winograd's algorithm for 3x3 filters at stride 1. With a `tile` of 4 it needs a quarter of the multiplications and
// four times the weights; with 2, 4/9 and 16/9.
size_t winograd_weights_size(size_t tile, size_t input_channels, size_t output_channels);
// `direct` is the packed matrix [3 * 3 * input_channels, output_channels].
void pack_winograd(size_t tile, const float* direct, size_t input_channels, size_t output_channels, float* transformed);
// Where it would be inaccurate it leaves the output pixels untouched, and sets their entries of `skipped` to 1.
void winograd(const Convolution& conv, size_t tile, const WinogradWeights& weights, uint8_t* skipped);

// The same along the last axis alone, as in audio, for any number of taps and any dilation, at stride 1. Each three
// taps take half the multiplications and twice the weights. The other axes must have one tap and no padding.
size_t line_weights_size(size_t taps, size_t input_channels, size_t output_channels);
// `weights` is [output_channels, input_channels, taps].
void pack_lines(const float* weights, size_t taps, size_t input_channels, size_t output_channels, float* transformed);
void winograd_lines(const Convolution& conv, const WinogradWeights& weights, uint8_t* skipped);

}  // namespace weft::kernels
