#include <algorithm>
#include <cstring>

#include "core/checked.h"
#include "core/parallel.h"
#include "kernels/conv/convolution.h"
#include "kernels/conv/winograd_guard.h"
#include "kernels/conv/winograd_transforms.h"
#include "kernels/elementwise/split_activation.h"
#include "kernels/gemm/gemm_tiles.h"

// Y = A' [(G g G') . (B' d B)] A, from Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". Each of
// the (tile + 2)^2 positions of the middle product is one GEMM of tiles by channels. Channel counts are multiples of 4.
namespace weft::kernels {
namespace {

using namespace transforms;

constexpr size_t kMostPositions = 36;
// Of the transformed input and output of the tiles that are worked on together.
constexpr size_t kBlockBytes = 3 << 19;
constexpr size_t kLeastBlockTiles = 54;

template <size_t Tile>
[[gnu::noinline]] void transform_input(const float* const* pixels, size_t channels, float* out,
                                       size_t position_stride) {
  constexpr size_t kSide = Tile + 2;
  for (size_t c = 0; c < channels; c += 4) {
    f32x4 half[kSide * kSide];
    f32x4 d[kSide];
    f32x4 v[kSide];
    for (size_t row = 0; row < kSide; ++row) {
      WEFT_UNROLL for (size_t i = 0; i < kSide; ++i) d[i] = load(pixels[row * kSide + i] + c);
      Transform<Tile>::input(d, v);
      WEFT_UNROLL for (size_t i = 0; i < kSide; ++i) half[i * kSide + row] = v[i];
    }
    for (size_t column = 0; column < kSide; ++column) {
      Transform<Tile>::input(half + column * kSide, v);
      WEFT_UNROLL for (size_t i = 0; i < kSide; ++i) store(out + (i * kSide + column) * position_stride + c, v[i]);
    }
  }
}

struct OutputTile {
  const float* products;
  size_t position_stride;
  size_t channels, rows, columns, row_stride;
  const float* bias;
  const float* residual;
  float* y;
  float low, high;
};

template <size_t Tile>
[[gnu::noinline]] void transform_output(const OutputTile tile) {
  constexpr size_t kSide = Tile + 2;
  for (size_t c = 0; c < tile.channels; c += 4) {
    f32x4 half[Tile * kSide];
    f32x4 m[kSide];
    f32x4 y[Tile];
    for (size_t column = 0; column < kSide; ++column) {
      WEFT_UNROLL for (size_t i = 0; i < kSide; ++i) m[i] =
          load(tile.products + (i * kSide + column) * tile.position_stride + c);
      Transform<Tile>::output(m, y);
      WEFT_UNROLL for (size_t i = 0; i < Tile; ++i) half[i * kSide + column] = y[i];
    }
    const f32x4 bias = tile.bias != nullptr ? load(tile.bias + c) : f32x4{};
    for (size_t row = 0; row < tile.rows; ++row) {
      Transform<Tile>::output(half + row * kSide, y);
      WEFT_UNROLL for (size_t i = 0; i < Tile; ++i) {
        if (i >= tile.columns) break;
        const size_t at = row * tile.row_stride + i * tile.channels + c;
        f32x4 sum = y[i] + bias;
        if (tile.residual != nullptr) sum += load(tile.residual + at);
        store(tile.y + at, clamp(sum, splat(tile.low), splat(tile.high)));
      }
    }
  }
}

class Tiling {
 public:
  Tiling(const Convolution& conv, size_t tile)
      : conv_(conv),
        tile_(tile),
        height_(conv.output.size(0)),
        width_(conv.output.size(1)),
        down_(ceil_div(height_, tile)),
        across_(ceil_div(width_, tile)) {}

  size_t count() const { return conv_.batch * down_ * across_; }

  void read(size_t index, const float* zeros, float* out, size_t position_stride) const {
    const float* pixels[kMostPositions];
    for_each_input(corner(index), [&](size_t position, size_t pixel, bool inside) {
      pixels[position] = inside ? conv_.x + pixel * conv_.input_channels : zeros;
    });
    (tile_ == 2 ? transform_input<2> : transform_input<4>)(pixels, conv_.input_channels, out, position_stride);
  }

  [[gnu::noinline]] bool is_even(size_t index, const float* magnitudes) const {
    const Corner at = corner(index);
    const size_t side = tile_ + 2;
    // With room for a vector to start at any position.
    float inputs[kMostPositions + 3] = {};
    for_each_input(
        at, [&](size_t position, size_t pixel, bool inside) { inputs[position] = inside ? magnitudes[pixel] : 0; });
    TileRange range;
    for (size_t position = 0; position < side * side; position += 4) range.add_pixels(load(inputs + position));
    for (size_t row = 0; row < at.rows; ++row) {
      f32x4 windows = {};
      WEFT_UNROLL for (size_t tap = 0; tap < 9; ++tap) windows += load(inputs + (row + tap / 3) * side + tap % 3);
      range.add_windows(windows, at.columns);
    }
    return range.is_even();
  }

  void skip(size_t index, uint8_t* skipped) const {
    const Corner at = corner(index);
    for (size_t row = 0; row < at.rows; ++row) std::memset(skipped + first_output(at) + row * width_, 1, at.columns);
  }

  void write(size_t index, const float* products, size_t position_stride) const {
    const Corner first = corner(index);
    const size_t channels = conv_.output_channels;
    const size_t at = first_output(first) * channels;
    const Epilogue& epilogue = conv_.epilogue;
    const SplitActivation after(epilogue.activation);
    const OutputTile tile = {products,      position_stride,
                             channels,      first.rows,
                             first.columns, width_ * channels,
                             epilogue.bias, epilogue.residual != nullptr ? epilogue.residual + at : nullptr,
                             conv_.y + at,  after.low,
                             after.high};
    (tile_ == 2 ? transform_output<2> : transform_output<4>)(tile);
    for (size_t row = 0; row < tile.rows; ++row) after.finish(tile.y + row * tile.row_stride, tile.columns * channels);
  }

 private:
  // Where a tile's outputs begin, and how many of them are in the image.
  struct Corner {
    size_t image, top, left, rows, columns;
  };

  Corner corner(size_t index) const {
    const size_t top = index / across_ % down_ * tile_;
    const size_t left = index % across_ * tile_;
    return {index / across_ / down_, top, left, std::min(tile_, height_ - top), std::min(tile_, width_ - left)};
  }

  size_t first_output(const Corner& at) const { return (at.image * height_ + at.top) * width_ + at.left; }

  // Calls visit(position in the tile, index of the input pixel, whether there is one) for each of a tile's inputs.
  template <class Visit>
  WEFT_INLINE void for_each_input(const Corner& at, Visit visit) const {
    const size_t side = tile_ + 2;
    const Dim height = conv_.input[0];
    const Dim width = conv_.input[1];
    const Dim top = static_cast<Dim>(at.top) - conv_.pads_begin[0];
    const Dim left = static_cast<Dim>(at.left) - conv_.pads_begin[1];
    for (size_t i = 0; i < side; ++i) {
      for (size_t j = 0; j < side; ++j) {
        const Dim y = top + static_cast<Dim>(i);
        const Dim x = left + static_cast<Dim>(j);
        const bool inside = y >= 0 && y < height && x >= 0 && x < width;
        visit(i * side + j, inside ? static_cast<size_t>((static_cast<Dim>(at.image) * height + y) * width + x) : 0,
              inside);
      }
    }
  }

  const Convolution& conv_;
  size_t tile_, height_, width_, down_, across_;
};

[[gnu::noinline]] void add_scaled(const float* x, float factor, float* y, size_t count) {
  for (size_t i = 0; i < count; i += 4) store(y + i, madd(load(x + i), splat(factor), load(y + i)));
}

// Writes the indices of the tiles that suit the algorithm, returns their count, and skips the others.
size_t choose_tiles(const Tiling& tiling, const float* magnitudes, size_t* chosen, uint8_t* skipped) {
  parallel_for(tiling.count(), 8 * kMostPositions, [&](size_t begin, size_t end) {
    for (size_t index = begin; index < end; ++index) chosen[index] = tiling.is_even(index, magnitudes) ? 1 : 0;
  });
  size_t count = 0;
  for (size_t index = 0; index < tiling.count(); ++index) {
    if (chosen[index] == 0) {
      tiling.skip(index, skipped);
    } else {
      chosen[count++] = index;
    }
  }
  return count;
}

}  // namespace

size_t winograd_weights_size(size_t tile, size_t input_channels, size_t output_channels) {
  return (tile + 2) * (tile + 2) * packed_b_size(input_channels, output_channels);
}

void pack_winograd(size_t tile, const float* direct, size_t input_channels, size_t output_channels,
                   float* transformed) {
  const size_t side = tile + 2;
  const size_t size = packed_b_size(input_channels, output_channels);
  float factors[kMostPositions][9];
  for (size_t position = 0; position < side * side; ++position) {
    double down[3];
    double across[3];
    filter_row(tile, position / side, down);
    filter_row(tile, position % side, across);
    for (size_t tap = 0; tap < 9; ++tap) factors[position][tap] = static_cast<float>(down[tap / 3] * across[tap % 3]);
  }
  // A panel of the direct matrix is the nine taps' panels in turn, and each position's is a weighted sum of those.
  constexpr size_t kChunk = 2000;
  parallel_tasks(ceil_div(output_channels, panel_form.width), [&](size_t panel, size_t) {
    const size_t start = panel_start(panel, output_channels) * input_channels;
    const size_t length = panel_start(panel + 1, output_channels) * input_channels - start;
    for (size_t first = 0; first < length; first += kChunk) {
      const size_t count = std::min(kChunk, length - first);
      for (size_t position = 0; position < side * side; ++position) {
        float* target = transformed + position * size + start + first;
        std::memset(target, 0, count * sizeof(float));
        for (size_t tap = 0; tap < 9; ++tap) {
          if (factors[position][tap] == 0) continue;
          add_scaled(direct + 9 * start + tap * length + first, factors[position][tap], target, count);
        }
      }
    }
  });
}

void winograd(const Convolution& conv, size_t tile, const WinogradWeights& weights, uint8_t* skipped) {
  const size_t inputs = conv.input_channels;
  const size_t outputs = conv.output_channels;
  const size_t positions = (tile + 2) * (tile + 2);
  const Tiling tiling(conv, tile);
  const Buffer tile_buffer = Buffer::of<size_t>(static_cast<int64_t>(tiling.count()));
  size_t* const tiles = tile_buffer.data<size_t>();
  const size_t tile_count = choose_tiles(tiling, pixel_magnitudes(conv, weights.gains).data<float>(), tiles, skipped);
  if (tile_count == 0) return;

  const size_t most =
      std::max(kBlockBytes * thread_count() / (positions * (inputs + outputs) * sizeof(float)), kLeastBlockTiles);
  const size_t block =
      std::min(round_up<size_t>(ceil_div(tiling.count(), ceil_div(tiling.count(), most)), 6), tiling.count());
  const size_t input_stride = spread(block * inputs);
  const size_t output_stride = spread(block * outputs);
  const Buffer buffer = Buffer::of<float>(static_cast<int64_t>(positions * (input_stride + output_stride)) +
                                          static_cast<int64_t>(inputs));
  float* const transformed = buffer.data<float>();
  float* const products = transformed + positions * input_stride;
  float* const zeros = products + positions * output_stride;
  std::memset(zeros, 0, inputs * sizeof(float));
  const size_t weights_size = packed_b_size(inputs, outputs);

  for (size_t first = 0; first < tile_count; first += block) {
    const size_t count = std::min(block, tile_count - first);
    parallel_for(count, positions * inputs * 4, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) tiling.read(tiles[first + i], zeros, transformed + i * inputs, input_stride);
    });
    parallel_tasks(positions, [&](size_t position, size_t) {
      gemm({count, outputs, inputs, transformed + position * input_stride, inputs,
            weights.transformed + position * weights_size, products + position * output_stride, outputs});
    });
    parallel_for(count, positions * outputs * 4, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) tiling.write(tiles[first + i], products + i * outputs, output_stride);
    });
  }
}

}  // namespace weft::kernels
