#include "ops/conv/filters.h"

#include <algorithm>

#include "kernels/copy.h"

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

class WinogradFilters final : public Filters {
 public:
  WinogradFilters(const Tensor& weights, size_t tile)
      : tile_(tile),
        packed_(Buffer::of<float>(
            static_cast<int64_t>(kernels::winograd_weights_size(tile, weights.size(1), weights.size(0))))) {
    kernels::pack_winograd(tile, weights.data<float>(), weights.size(1), weights.size(0), packed_.data<float>());
  }

  void apply(const kernels::Convolution& conv) const override { kernels::winograd(conv, tile_, packed_.data<float>()); }
  bool invertible() const override { return false; }

 private:
  size_t tile_;
  Buffer packed_;
};

bool all_ones(const Shape& list) {
  return std::all_of(list.begin(), list.end(), [](Dim value) { return value == 1; });
}

// Zero for none. With few channels the transforms cost more than they save. Many channels mean small images, where
// the time goes to reading the enlarged weights.
size_t winograd_tile(const Shape& weights, const FilterOptions& options) {
  if (!options.allow_winograd || options.groups != 1 || weights.slice(2) != Shape{3, 3} || !all_ones(options.strides) ||
      !all_ones(options.dilations)) {
    return 0;
  }
  const Dim outputs = weights[0];
  const Dim inputs = weights[1];
  if (inputs < 16 || outputs < 16 || inputs % 4 != 0 || outputs % 4 != 0) return 0;
  if (inputs * outputs <= Dim{256} * 512) return 4;
  return inputs * outputs <= Dim{1024} * 1024 ? 2 : 0;
}

}  // namespace

std::unique_ptr<Filters> pack_filters(const Tensor& weights, const FilterOptions& options) {
  if (!options.transposed) {
    if (weights.size(0) == options.groups && weights.size(1) == 1) return std::make_unique<DepthwiseFilters>(weights);
    if (const size_t tile = winograd_tile(weights.shape(), options))
      return std::make_unique<WinogradFilters>(weights, tile);
  }
  return pack_general_filters(weights, options);
}

}  // namespace weft
