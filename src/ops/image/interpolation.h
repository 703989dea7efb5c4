#pragma once

#include "kernels/image/resample.h"
#include "ops/context.h"

// What Resize, GridSample and RoiAlign share: each makes its outputs as weighted sums of positions along one axis.
namespace weft {

// The same number of (position, weight) taps for each output.
class TapTable {
 public:
  // `dtype` is that of the data: float32 or float64.
  TapTable(DType dtype, int64_t outputs, int64_t taps);

  size_t taps() const { return weights_.size(1); }
  // Every tap must be set. One of weight zero is never read. Threads may set different taps at once.
  void set(size_t output, size_t tap, size_t position, double weight);
  // Sets them all, in a float32 table of four taps.
  void set(const kernels::BilinearGrid& grid) {
    kernels::find_bilinear_taps(grid, positions_.data<uint32_t>(), weights_.data<float>());
  }
  size_t position(size_t output, size_t tap) const { return positions_.data<uint32_t>()[output * taps() + tap]; }
  double weight(size_t output, size_t tap) const { return weights_.real_at(output * taps() + tap); }
  // Both are [outputs, taps].
  const Tensor& positions() const { return positions_; }
  const Tensor& weights() const { return weights_; }

  // Fills `y`, which has the elements of `x` with that axis replaced by the outputs.
  void apply(const Tensor& x, size_t axis, Tensor y) const;

 private:
  Tensor weights_, positions_;
};

// The weight of a sample at `distance` in Keys' cubic convolution with parameter `a`.
double cubic_weight(double distance, double a);

// Numbers of any type are interpolated as float32 or float64, and integers are then rounded and saturated.
Tensor to_interpolated_type(const Tensor& x);
Tensor from_interpolated_type(const Tensor& y, DType dtype);

}  // namespace weft
