#pragma once

#include "ops/expr/var.h"

namespace weft {

// What lies outside an image, in the order of GridSample's `padding_mode`.
enum class Padding : uint8_t { kZeros, kBorder, kReflection };

namespace expr {

// For expansions: reads [batch, channels, ...] at [batch, points]. A point's taps are every combination of one along
// each axis.
class PointSampler {
 public:
  // `margin` is how far the image reaches past the centres of its outer pixels.
  explicit PointSampler(Var image, bool cubic = false, Padding padding = Padding::kZeros, double margin = 0)
      : image_(image), cubic_(cubic), padding_(padding), margin_(margin) {}

  // Of the next axis.
  Var length() const;
  // The positions along the next axis, in pixels.
  void add_axis(Var positions);
  // The same for taps, [batch, points, taps], that are known already.
  void add_taps(Var pixels, Var weights);
  // [batch, channels, points].
  Var read() const;

 private:
  Var image_, pixels_, weights_;
  bool cubic_;
  Padding padding_;
  double margin_;
  int64_t axis_ = 2;
};

}  // namespace expr
}  // namespace weft
