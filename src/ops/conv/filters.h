#pragma once

#include <memory>
#include <span>

#include "kernels/conv/convolution.h"
#include "ops/context.h"

namespace weft {

// A float32 convolution's weights, packed for the algorithm that suits them.
class Filters : public Packed {
 public:
  virtual void apply(const kernels::Convolution& conv) const = 0;
};

// Filters that multiply each input by each weight, as the definition has it.
class DirectFilters : public Filters {
 public:
  // The rest is for a convolution of one group that is not transposed.

  // Computes only these pixels of the output, which are counted through the batch. It takes the same memory even for
  // none: a memory budget is checked on made-up data, so an operator's peak must not depend on its data.
  virtual void apply_at(const kernels::Convolution& conv, std::span<const size_t> pixels) const = 0;
  // The packed matrix [taps * input channels, output channels].
  virtual const float* matrix() const = 0;
};

struct FilterOptions {
  size_t groups;
  Shape strides, dilations;
  bool transposed;
  bool allow_winograd;
};

// `weights` is laid out as ONNX has it for Conv, or for ConvTranspose.
std::unique_ptr<Filters> pack_filters(const Tensor& weights, const FilterOptions& options);

// Any convolution, as products on gathered rows.
std::unique_ptr<DirectFilters> pack_general_filters(const Tensor& weights, const FilterOptions& options);

// Kernels and shaders read zeros past an image's edge. A transposed convolution has none there, and a weight that is
// not finite would turn them into NaN.
bool has_non_finite(const Tensor& weights);

}  // namespace weft
