#pragma once

#include <cstdint>
#include <span>

#include "core/value.h"

namespace weft {

// SGD or AdamW, with clipping, by the formulas of PyTorch.
struct Optimizer {
  bool adam = false;
  bool nesterov = false;
  double beta1 = 0;  // For SGD, the momentum.
  double beta2 = 0, epsilon = 0;
  double weight_decay = 0;
  double clip_norm = 0, clip_value = 0;  // Zero for none.

  const char* name() const { return adam ? "adamW" : "sgd"; }
  // The tensors that it keeps for each parameter.
  size_t moment_count() const { return adam ? 2 : static_cast<size_t>(beta1 != 0); }
};

// The same for every parameter in one step.
struct StepSettings {
  int64_t number;  // From 1.
  double rate;
  double gradient_norm;
};

// The square root of the sum of the squares of all their elements.
double global_norm(std::span<const Value> gradients);

// Overwrites the parameter and its moments, which nothing else may share. All have the gradient's shape and type,
// float32 or float64. It allocates nothing and cannot fail.
void apply_update(const Optimizer& optimizer, const StepSettings& step, bool decays, const Tensor& gradient,
                  Tensor& parameter, Tensor* moments);

}  // namespace weft
