#pragma once

#include <memory>
#include <vector>

#include "kernels/convolution.h"
#include "ops/context.h"

namespace weft {

// A float32 convolution's weights, packed for the algorithm that suits them.
class Filters : public Packed {
 public:
  virtual void apply(const kernels::Convolution& conv) const = 0;
  // Whether `unpack` works.
  virtual bool invertible() const { return true; }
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
std::unique_ptr<Filters> pack_general_filters(const Tensor& weights, const FilterOptions& options);

}  // namespace weft
