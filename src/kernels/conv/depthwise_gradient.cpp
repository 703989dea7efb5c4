#include <algorithm>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/conv/convolution.h"
#include "kernels/reduction/reduce.h"
#include "kernels/simd/plain_loop.h"
#include "kernels/simd/simd.h"

namespace weft::kernels {
namespace {

using namespace simd;

[[gnu::noinline]] void add_products(const float* x, size_t x_step, const float* dy, size_t pixels, size_t channels,
                                    float* sums) {
  for (; pixels > 0; --pixels, x += x_step, dy += channels) {
    size_t c = 0;
#pragma clang loop unroll_count(2)
    for (; c + 4 <= channels; c += 4) store(sums + c, madd(load(x + c), load(dy + c), load(sums + c)));
    WEFT_PLAIN_LOOP
    for (; c < channels; ++c) sums[c] += x[c] * dy[c];
  }
}

// `sums` is [taps, channels].
[[clang::minsize]] void sum_image(const Convolution& conv, const float* x, const float* dy, float* sums) {
  const size_t channels = conv.input_channels;
  std::fill_n(sums, conv.kernel.count() * channels, 0.0F);
  for (Dim row = 0; row < conv.output[0]; ++row) {
    for (Dim tap = 0; tap < conv.kernel[0] * conv.kernel[1]; ++tap) {
      const Dim source = row * conv.strides[0] + tap / conv.kernel[1] * conv.dilations[0] - conv.pads_begin[0];
      const Dim shift = tap % conv.kernel[1] * conv.dilations[1] - conv.pads_begin[1], stride = conv.strides[1];
      const Dim first = std::max<Dim>(ceil_div(-shift, stride), 0);
      const Dim end = std::min(ceil_div(conv.input[1] - shift, stride), conv.output[1]);
      if (source < 0 || source >= conv.input[0] || first >= end) continue;
      const auto floats = [&](Dim pixels) { return static_cast<size_t>(pixels) * channels; };
      add_products(x + floats(source * conv.input[1] + first * stride + shift), floats(stride),
                   dy + floats(row * conv.output[1] + first), static_cast<size_t>(end - first), channels,
                   sums + floats(tap));
    }
  }
}

}  // namespace

[[clang::minsize]] void depthwise_gradient(const Convolution& conv, const float* dy) {
  const size_t channels = conv.input_channels, size = conv.kernel.count() * channels;
  const size_t x_size = conv.input.count() * channels, dy_size = conv.output.count() * channels;
  const Buffer sums = Buffer::of<float>(checked_mul(static_cast<int64_t>(conv.batch), static_cast<int64_t>(size)));
  parallel_for(conv.batch, dy_size, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i)
      sum_image(conv, conv.x + i * x_size, dy + i * dy_size, sums.data<float>() + i * size);
  });
  reduce(Reduction::kSum, sums.data<float>(), conv.y, {1, conv.batch, size});
}

}  // namespace weft::kernels
