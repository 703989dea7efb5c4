#include <algorithm>
#include <cstring>

#include "core/parallel.h"
#include "kernels/conv/convolution.h"
#include "kernels/conv/winograd_guard.h"
#include "kernels/conv/winograd_transforms.h"
#include "kernels/elementwise/split_activation.h"

// F(4, 3) along the last axis. A tile is four outputs, a dilation apart. The filter is cut into segments of three taps,
// each with six inputs under it, and each of the six positions is one GEMM whose K runs over segments and channels.
namespace weft::kernels {
namespace {

using namespace transforms;

constexpr size_t kTile = 4;
constexpr size_t kSide = kTile + 2;
// The tiles that a thread works on together.
constexpr size_t kBlockTiles = 24;

size_t segment_count(size_t taps) { return ceil_div<size_t>(taps, 3); }

[[gnu::noinline]] void transform_input(const float* const* pixels, size_t channels, float* out,
                                       size_t position_stride) {
  for (size_t c = 0; c < channels; c += 4) {
    f32x4 d[kSide];
    f32x4 v[kSide];
    WEFT_UNROLL for (size_t i = 0; i < kSide; ++i) d[i] = load(pixels[i] + c);
    Transform<kTile>::input(d, v);
    WEFT_UNROLL for (size_t i = 0; i < kSide; ++i) store(out + i * position_stride + c, v[i]);
  }
}

class Lines {
 public:
  explicit Lines(const Convolution& conv)
      : conv_(conv),
        after_(conv.epilogue.activation),
        padding_(conv.pads_begin.dim(-1)),
        width_(conv.input.size(-1)),
        length_(conv.output.size(-1)),
        dilation_(conv.dilations.size(-1)),
        taps_(conv.kernel.size(-1)),
        segments_(segment_count(taps_)),
        per_line_(ceil_div(length_, kTile * dilation_) * dilation_) {}

  size_t tile_count() const { return conv_.batch * conv_.output.count() / length_ * per_line_; }
  size_t depth() const { return segments_ * conv_.input_channels; }

  // Where a tile lies. Tiles that interleave, one for each phase of the dilation, are neighbours.
  struct Tile {
    size_t line, first_output, outputs;
  };

  Tile tile(size_t index) const {
    const size_t in_line = index % per_line_;
    const size_t first = in_line / dilation_ * kTile * dilation_ + in_line % dilation_;
    return {index / per_line_, first, first < length_ ? std::min(kTile, ceil_div(length_ - first, dilation_)) : 0};
  }

  [[gnu::noinline]] bool is_even(const Tile& tile, const float* magnitudes) const {
    const float* line = magnitudes + tile.line * width_;
    const auto magnitude = [&](size_t i) {
      const uint64_t x = input_position(tile, i);
      return x < width_ ? line[x] : 0;
    };
    // One lane for each output holds the pixel under its current tap.
    f32x4 pixels = {0, magnitude(0), magnitude(1), magnitude(2)};
    f32x4 windows = {};
    TileRange range;
    for (size_t tap = 0; tap < 3 * segments_; ++tap) {
      pixels = __builtin_shufflevector(pixels, splat(magnitude(tap + 3)), 1, 2, 3, 4);
      range.add_pixels(pixels);
      if (tap < taps_) windows += pixels;
    }
    range.add_windows(windows, tile.outputs);
    return range.is_even();
  }

  void skip(const Tile& tile, uint8_t* skipped) const {
    for (size_t i = 0; i < tile.outputs; ++i) skipped[tile.line * length_ + tile.first_output + i * dilation_] = 1;
  }

  [[gnu::noinline]] void read(const Tile& tile, const float* zeros, float* out, size_t position_stride) const {
    const size_t channels = conv_.input_channels;
    const float* line = conv_.x + tile.line * width_ * channels;
    for (size_t segment = 0; segment < segments_; ++segment) {
      const float* pixels[kSide];
      for (size_t i = 0; i < kSide; ++i) {
        const uint64_t x = input_position(tile, 3 * segment + i);
        pixels[i] = x < width_ ? line + static_cast<size_t>(x) * channels : zeros;
      }
      transform_input(pixels, channels, out + segment * channels, position_stride);
    }
  }

  [[gnu::noinline]] void write(const Tile& tile, const float* products, size_t position_stride) const {
    const size_t channels = conv_.output_channels;
    const size_t count = tile.outputs;
    const size_t start = (tile.line * length_ + tile.first_output) * channels;
    const size_t step = dilation_ * channels;
    const float* const bias = conv_.epilogue.bias;
    const float* const residual = conv_.epilogue.residual;
    float* const target = conv_.y;
    const f32x4 low = load_splat(&after_.low);
    const f32x4 high = load_splat(&after_.high);
    for (size_t c = 0; c < channels; c += 4) {
      f32x4 m[kSide];
      f32x4 y[kTile];
      WEFT_UNROLL for (size_t i = 0; i < kSide; ++i) m[i] = load(products + i * position_stride + c);
      Transform<kTile>::output(m, y);
      const f32x4 shift = bias != nullptr ? load(bias + c) : f32x4{};
      WEFT_UNROLL for (size_t i = 0; i < kTile; ++i) {
        if (i >= count) break;
        const size_t at = start + i * step + c;
        f32x4 sum = y[i] + shift;
        if (residual != nullptr) sum += load(residual + at);
        store(target + at, clamp(sum, low, high));
      }
    }
    for (size_t i = 0; i < count; ++i) after_.finish(target + start + i * step, channels);
  }

 private:
  // Of a tile's i-th input within its line. One before the start wraps around, so it is past the end too.
  uint64_t input_position(const Tile& tile, size_t i) const {
    return uint64_t{tile.first_output} + uint64_t{i} * dilation_ - static_cast<uint64_t>(padding_);
  }

  const Convolution& conv_;
  SplitActivation after_;
  Dim padding_;
  size_t width_, length_, dilation_, taps_, segments_, per_line_;
};

}  // namespace

size_t line_weights_size(size_t taps, size_t input_channels, size_t output_channels) {
  return kSide * packed_b_size(segment_count(taps) * input_channels, output_channels);
}

void pack_lines(const float* weights, size_t taps, size_t input_channels, size_t output_channels, float* transformed) {
  const size_t depth = segment_count(taps) * input_channels;
  const Buffer buffer = Buffer::of<float>(int64_t{1} * depth * output_channels);
  auto* matrix = buffer.data<float>();
  for (size_t position = 0; position < kSide; ++position) {
    double g[3];
    filter_row(kTile, position, g);
    for (size_t row = 0; row < output_channels; ++row) {
      for (size_t first = 0; first < taps; first += 3) {
        for (size_t c = 0; c < input_channels; ++c) {
          const float* filter = weights + (row * input_channels + c) * taps;
          double sum = 0;
          for (size_t tap = first; tap < std::min(first + 3, taps); ++tap) sum += g[tap - first] * filter[tap];
          matrix[row * depth + first / 3 * input_channels + c] = static_cast<float>(sum);
        }
      }
    }
    pack_b(matrix, 1, depth, depth, output_channels, transformed + position * packed_b_size(depth, output_channels));
  }
}

void winograd_lines(const Convolution& conv, const WinogradWeights& weights, uint8_t* skipped) {
  const Lines lines(conv);
  const size_t depth = lines.depth();
  const size_t outputs = conv.output_channels;
  const size_t input_stride = spread(kBlockTiles * depth);
  const size_t output_stride = spread(kBlockTiles * outputs);
  const size_t weights_size = packed_b_size(depth, outputs);
  const Scratch scratch = Scratch::of<float>(int64_t{kSide} * (input_stride + output_stride));
  const Buffer zeros = Buffer::of<float>(static_cast<int64_t>(conv.input_channels));
  std::memset(zeros.data(), 0, conv.input_channels * sizeof(float));

  const Buffer magnitudes = pixel_magnitudes(conv, weights.gains);

  const size_t tile_count = lines.tile_count();
  parallel_tasks(ceil_div(tile_count, kBlockTiles), [&](size_t block, size_t thread) {
    auto* transformed = scratch.get<float>(thread);
    float* products = transformed + kSide * input_stride;
    Lines::Tile tiles[kBlockTiles];
    size_t count = 0;
    for (size_t index = block * kBlockTiles; index < std::min((block + 1) * kBlockTiles, tile_count); ++index) {
      const Lines::Tile tile = lines.tile(index);
      if (tile.outputs > 0 && lines.is_even(tile, magnitudes.data<float>())) {
        tiles[count++] = tile;
      } else {
        lines.skip(tile, skipped);
      }
    }
    for (size_t i = 0; i < count; ++i) lines.read(tiles[i], zeros.data<float>(), transformed + i * depth, input_stride);
    for (size_t position = 0; position < kSide; ++position) {
      gemm({count, outputs, depth, transformed + position * input_stride, depth,
            weights.transformed + position * weights_size, products + position * output_stride, outputs});
    }
    for (size_t i = 0; i < count; ++i) lines.write(tiles[i], products + i * outputs, output_stride);
  });
}

}  // namespace weft::kernels
