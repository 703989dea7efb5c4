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

// Short lines would leave most of each tile unused, so they take the general path.
class LineFilters final : public Filters {
 public:
  LineFilters(const Tensor& weights, const FilterOptions& options)
      : general_(pack_general_filters(weights, options)),
        packed_(Buffer::of<float>(
            static_cast<int64_t>(kernels::line_weights_size(weights.size(-1), weights.size(1), weights.size(0))))) {
    kernels::pack_lines(weights.data<float>(), weights.size(-1), weights.size(1), weights.size(0),
                        packed_.data<float>());
  }

  void apply(const kernels::Convolution& conv) const override {
    constexpr Dim kLeastLength = 64;
    const size_t last = conv.input.rank() - 1;
    const bool suits = conv.output[last] / conv.dilations[last] >= kLeastLength &&
                       conv.output.slice(0, last) == conv.input.slice(0, last);
    suits ? kernels::winograd_lines(conv, packed_.data<float>()) : general_->apply(conv);
  }

  Tensor unpack(size_t input) const override { return general_->unpack(input); }

 private:
  std::unique_ptr<Filters> general_;
  Buffer packed_;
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

}  // namespace

std::unique_ptr<Filters> pack_filters(const Tensor& weights, const FilterOptions& options) {
  if (!options.transposed) {
    if (weights.size(0) == options.groups && weights.size(1) == 1) return std::make_unique<DepthwiseFilters>(weights);
  }
  if (!options.transposed && suits_winograd(weights.shape(), options)) {
    if (suits_lines(weights.shape())) return std::make_unique<LineFilters>(weights, options);
    if (const size_t tile = winograd_tile(weights.shape(), options))
      return std::make_unique<WinogradFilters>(weights, tile);
  }
  return pack_general_filters(weights, options);
}

}  // namespace weft
