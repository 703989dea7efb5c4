#pragma once

#include <limits>

#include "kernels/activation.h"

namespace weft::kernels {

// An activation as a producer applies it: a clamp in registers, which is nearly free, or else a second pass.
struct ClampOrRest {
  explicit ClampOrRest(const Activation& activation) {
    if (activation.kind != Activation::Kind::kClamp) {
      rest = activation;
      return;
    }
    low = activation.alpha;
    high = activation.beta;
  }

  void finish(float* y, size_t count) const {
    if (rest.kind != Activation::Kind::kNone) activate(rest, y, y, count);
  }

  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  Activation rest;
};

}  // namespace weft::kernels
