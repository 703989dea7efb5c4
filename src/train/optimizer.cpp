#include "train/optimizer.h"

#include <algorithm>
#include <cmath>

#include "kernels/elementwise/optimizer.h"
#include "passes/rewrite/rewrite.h"

namespace weft {

double global_norm(std::span<const Value> gradients) {
  double sum = 0;
  for (const Value& gradient : gradients) sum += evaluate("ReduceSumSquare", {gradient.tensor()}).real_at(0);
  return std::sqrt(sum);
}

void apply_update(const Optimizer& optimizer, const StepSettings& step, bool decays, const Tensor& gradient,
                  Tensor& parameter, Tensor* moments) {
  constexpr double kNormGuard = 1e-6;
  const auto steps = static_cast<double>(step.number);
  kernels::UpdateData data = {.parameter = parameter.data(),
                              .gradient = gradient.data(),
                              .count = parameter.count(),
                              .doubles = parameter.dtype() == DType::kFloat64};
  for (size_t i = 0; i < optimizer.moment_count(); ++i) data.moments[i] = moments[i].data();
  kernels::update_parameter(
      {.scale = optimizer.clip_norm > 0 ? std::min(optimizer.clip_norm / (step.gradient_norm + kNormGuard), 1.0) : 1,
       .limit = optimizer.clip_value > 0 ? optimizer.clip_value : INFINITY,
       .rate = step.rate,
       .weight_decay = decays ? optimizer.weight_decay : 0,
       .beta1 = optimizer.beta1,
       .beta2 = optimizer.beta2,
       .epsilon = optimizer.epsilon,
       .correction1 = 1 - std::pow(optimizer.beta1, steps),
       .correction2 = 1 - std::pow(optimizer.beta2, steps),
       .nesterov = optimizer.nesterov},
      data);
}

}  // namespace weft
