#include "ops/conv/filters.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/movement/copy.h"
#include "ops/invoke.h"

namespace weft {
namespace {

class DepthwiseFilters final : public Filters {
 public:
  explicit DepthwiseFilters(const Tensor& weights) : shape_(weights.shape()), taps_(DType::kFloat32, shape_) {
    kernels::transpose(weights.data(), taps_.data(), 1, shape_.size(0), shape_.count(1), sizeof(float));
  }

  void apply(const kernels::Convolution& conv) const override { kernels::depthwise(conv, taps_.data<float>()); }

  Tensor unpack(size_t) const override {
    Tensor weights(DType::kFloat32, shape_);
    kernels::transpose(taps_.data(), weights.data(), 1, shape_.count(1), shape_.size(0), sizeof(float));
    return weights;
  }

 private:
  Shape shape_;
  Tensor taps_;
};

// The direct form computes what Winograd's kernels skip, and gives the weights back.
class WinogradFilters : public Filters {
 public:
  Tensor unpack(size_t input) const override { return direct_->unpack(input); }

 protected:
  WinogradFilters(const Tensor& weights, const FilterOptions& options, Buffer gains, size_t transformed_size)
      : direct_(pack_general_filters(weights, options)),
        gains_(std::move(gains)),
        transformed_(Buffer::of<float>(static_cast<int64_t>(transformed_size))) {}

  void apply_kernel(const kernels::Convolution& conv,
                    FunctionRef<void(const kernels::WinogradWeights&, uint8_t* skipped)> kernel) const {
    const size_t pixels = conv.batch * conv.output.count();
    Tensor flags = Tensor::zeros(DType::kUint8, {static_cast<Dim>(pixels)});
    auto* skipped = flags.data<uint8_t>();
    kernel({.transformed = transformed_.data<float>(), .gains = gains_.data<float>()}, skipped);

    const Buffer buffer = Buffer::of<size_t>(static_cast<int64_t>(pixels));
    if (std::memchr(skipped, 1, pixels) == nullptr) return direct_->apply_at(conv, {});
    auto* rest = buffer.data<size_t>();
    size_t count = 0;
    for (size_t pixel = 0; pixel < pixels; ++pixel) {
      if (skipped[pixel] != 0) rest[count++] = pixel;
    }
    direct_->apply_at(conv, {rest, count});
  }

  const DirectFilters& direct() const { return *direct_; }
  float* transformed() const { return transformed_.data<float>(); }

 private:
  std::unique_ptr<DirectFilters> direct_;
  Buffer gains_, transformed_;
};

class SquareFilters final : public WinogradFilters {
 public:
  SquareFilters(const Tensor& weights, const FilterOptions& options, Buffer gains, size_t tile)
      : WinogradFilters(weights, options, std::move(gains),
                        kernels::winograd_weights_size(tile, weights.size(1), weights.size(0))),
        tile_(tile) {
    kernels::pack_winograd(tile, direct().matrix(), weights.size(1), weights.size(0), transformed());
  }

  void apply(const kernels::Convolution& conv) const override {
    apply_kernel(conv, [&](const kernels::WinogradWeights& weights, uint8_t* skipped) {
      kernels::winograd(conv, tile_, weights, skipped);
    });
  }

 private:
  size_t tile_;
};

class LineFilters final : public WinogradFilters {
 public:
  LineFilters(const Tensor& weights, const FilterOptions& options, Buffer gains)
      : WinogradFilters(weights, options, std::move(gains),
                        kernels::line_weights_size(weights.size(-1), weights.size(1), weights.size(0))) {
    kernels::pack_lines(weights.data<float>(), weights.size(-1), weights.size(1), weights.size(0), transformed());
  }

  void apply(const kernels::Convolution& conv) const override {
    // A short line would leave most of each tile unused.
    constexpr Dim kLeastLength = 64;
    const size_t last = conv.input.rank() - 1;
    const bool suits = conv.output[last] / conv.dilations[last] >= kLeastLength &&
                       conv.output.slice(0, last) == conv.input.slice(0, last);
    if (!suits) return direct().apply(conv);
    apply_kernel(conv, [&](const kernels::WinogradWeights& weights, uint8_t* skipped) {
      kernels::winograd_lines(conv, weights, skipped);
    });
  }
};

bool all_ones(const Shape& list) {
  return std::all_of(list.begin(), list.end(), [](Dim value) { return value == 1; });
}

// With few channels the transforms cost more than they save.
bool suits_winograd(const Shape& weights, const FilterOptions& options) {
  return options.allow_winograd && options.groups == 1 && all_ones(options.strides) && weights[0] >= 16 &&
         weights[1] >= 16 && weights[0] % 4 == 0 && weights[1] % 4 == 0;
}

// Four taps would gain nothing. Wide layers have short lines, and would take much memory for a second form.
bool suits_lines(const Shape& weights) {
  const Dim taps = weights.dim(-1);
  return taps >= 3 && taps != 4 && taps <= 16 && weights.slice(2).product() == taps &&
         weights[0] * weights[1] <= Dim{128} * 128;
}

// Zero for none. Many channels mean small images, where the time goes to reading the enlarged weights.
size_t winograd_tile(const Shape& weights, const FilterOptions& options) {
  if (weights.slice(2) != Shape{3, 3} || !all_ones(options.dilations)) return 0;
  const Dim pairs = weights[0] * weights[1];
  if (pairs <= Dim{256} * 512) return 4;
  return pairs <= Dim{1024} * 1024 ? 2 : 0;
}

// Null if the algorithm does not suit the weights' shape or their values.
std::unique_ptr<Filters> pack_winograd_filters(const Tensor& weights, const FilterOptions& options) {
  const Shape& shape = weights.shape();
  if (!suits_winograd(shape, options)) return nullptr;
  const size_t tile = winograd_tile(shape, options);
  if (tile == 0 && !suits_lines(shape)) return nullptr;
  Buffer gains = kernels::winograd_gains(weights.data<float>(), shape.count(2), shape.size(1), shape.size(0));
  if (!gains) return nullptr;
  if (tile == 0) return std::make_unique<LineFilters>(weights, options, std::move(gains));
  return std::make_unique<SquareFilters>(weights, options, std::move(gains), tile);
}

}  // namespace

std::unique_ptr<Filters> pack_filters(const Tensor& weights, const FilterOptions& options) {
  if (!options.transposed) {
    if (weights.size(0) == options.groups && weights.size(1) == 1) return std::make_unique<DepthwiseFilters>(weights);
    if (std::unique_ptr<Filters> filters = pack_winograd_filters(weights, options)) return filters;
  }
  return pack_general_filters(weights, options);
}

bool has_non_finite(const Tensor& weights) {
  const Tensor floats = convert_fast(weights, DType::kFloat32);
  return !std::ranges::all_of(floats.span<float>(), [](float weight) { return std::isfinite(weight); });
}

}  // namespace weft
