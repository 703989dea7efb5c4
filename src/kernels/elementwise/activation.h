#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

namespace weft::kernels {

// A function that a producer applies to its results while they are still in cache.
struct Activation {
  enum class Kind : uint8_t {
    kNone,
    kClamp,        // To [alpha, beta]: Relu and Clip.
    kLeakyRelu,    // With slope alpha.
    kSigmoid,      //
    kTanh,         //
    kHardSigmoid,  // clamp(alpha * x + beta, 0, 1)
    kHardSwish,    // x * clamp(alpha * x + beta, 0, 1)
    kSwish,        // x * sigmoid(alpha * x)
    kGelu,         //
    kGeluTanh,     //
  };
  Kind kind = Kind::kNone;
  float alpha = 0;
  float beta = 0;

  static constexpr Activation relu() { return {Kind::kClamp, 0, std::numeric_limits<float>::infinity()}; }
};

// On the calling thread. `x` and `y` may be the same. An element's result does not depend on its position.
void activate(const Activation& activation, const float* x, float* y, size_t count);

}  // namespace weft::kernels
