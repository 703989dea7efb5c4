#pragma once

#include <cstddef>
#include <span>

#include "core/shape.h"
#include "kernels/gemm.h"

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

// Winograd's algorithm for 3x3 filters at stride 1. With a `tile` of 4 it needs a quarter of the multiplications and
// four times the weights; with 2, 4/9 and 16/9.
size_t winograd_weights_size(size_t tile, size_t input_channels, size_t output_channels);
// `weights` is [output_channels, input_channels, 3, 3].
void pack_winograd(size_t tile, const float* weights, size_t input_channels, size_t output_channels, float* packed);
void winograd(const Convolution& conv, size_t tile, const float* packed);

// The same along the last axis alone, as in audio, for any number of taps and any dilation, at stride 1. Each three
// taps take half the multiplications and twice the weights. The other axes must have one tap and no padding.
size_t line_weights_size(size_t taps, size_t input_channels, size_t output_channels);
// `weights` is [output_channels, input_channels, taps].
void pack_lines(const float* weights, size_t taps, size_t input_channels, size_t output_channels, float* packed);
void winograd_lines(const Convolution& conv, const float* packed);

}  // namespace weft::kernels
