#pragma once

#include <cstdint>
#include <span>

#include "ops/context.h"

// Normalisation spelled out in other operators, for the types and shapes that have no kernel.
namespace weft {

// Over some axes, which stay with size 1.
struct Statistics {
  Tensor mean;        // No tensor, if the moments are about zero.
  Tensor deviations;  // x - mean
  Tensor variance;
};

Statistics statistics_over(RunContext& ctx, const Tensor& x, std::span<const int64_t> axes, bool about_zero = false);

// 1 / sqrt(variance + epsilon), with the operator's epsilon.
Tensor inverse_deviation(RunContext& ctx, const Tensor& variance);

// deviations * factor * scale + bias, in the type of `deviations`. `bias` may be no tensor.
Tensor rescale(RunContext& ctx, const Tensor& deviations, const Tensor& factor, const Tensor& scale,
               const Tensor& bias);

}  // namespace weft
