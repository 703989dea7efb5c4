#pragma once

#include <cstddef>

// Optimiser updates, each in one pass over a parameter, its gradient and its moments.
namespace weft::kernels {

struct Update {
  // The gradient is multiplied by `scale`, and then clamped to `limit` either way.
  double scale, limit;
  double rate, weight_decay;
  double beta1, beta2, epsilon;
  // Adam's corrections for moments that start at zero: 1 - beta^step.
  double correction1, correction2;
  bool nesterov;
};

// All have `count` elements, and none overlap. With both moments the rule is AdamW; otherwise it is SGD, with momentum
// if there is a first.
struct UpdateData {
  void* parameter;
  const void* gradient;
  void* moments[2];
  size_t count;
  bool doubles;  // float64 rather than float32.
};

// Parallel. Allocates nothing.
void update_parameter(const Update& update, const UpdateData& data);

}  // namespace weft::kernels
