#pragma once

#include <limits>

#include "kernels/elementwise/activation.h"

namespace weft::kernels {

// An activation as a producer applies it: a clamp in registers, which is nearly free, or else a second pass.
struct SplitActivation {
  explicit SplitActivation(const Activation& activation) {
    if (activation.kind != Activation::Kind::kClamp) {
      second_pass = activation;
      return;
    }
    low = activation.alpha;
    high = activation.beta;
  }

  void finish(float* y, size_t count) const {
    if (second_pass.kind != Activation::Kind::kNone) activate(second_pass, y, y, count);
  }

  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  Activation second_pass;
};

}  // namespace weft::kernels
