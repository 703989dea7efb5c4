#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/elementwise/activation.h"

namespace weft::kernels {

// A float32 function of one variable: any activation, or one of those that are not fused into producers.
struct Unary {
  enum class Kind : uint8_t {
    kActivation,
    kAbs,
    kNegate,
    kFloor,
    kCeil,
    kRound,
    kSquare,
    kCube,
    kSqrt,
    kReciprocal,
    kReciprocalSqrt,
    kExp,
    kLog,
    kErf,
    kSin,
    kCos,
    kSoftplus,
    kSoftsign,
    kMish,
    kElu,   // beta * (x < 0 ? alpha * (e^x - 1) : x), which covers Selu.
    kCelu,  // max(x, 0) + min(0, alpha * (e^(x / alpha) - 1))
  };
  Kind kind = Kind::kActivation;
  Activation activation;  // Its alpha and beta serve the other kinds too.
};

// On the calling thread. `x` and `y` may be the same. An element's result does not depend on its position.
void apply_unary(const Unary& function, const float* x, float* y, size_t count);

// Per element, as parallel_for counts it.
size_t cost_of(const Unary& function);

}  // namespace weft::kernels
