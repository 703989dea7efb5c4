#pragma once

#include <vector>

#include "ops/context.h"

namespace weft {

// One entry of a recurrent operator's `activations`.
struct GateFunction {
  enum class Kind : uint8_t {
    kRelu,
    kTanh,
    kSigmoid,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
    kSoftsign,
    kSoftplus,
  };
  Kind kind;
  float alpha = 0;
  float beta = 0;

  // Clamps `x` to [-clip, clip] first. `y` may be `x`.
  void apply(const float* x, float* y, size_t count, float clip) const;
  void apply(const double* x, double* y, size_t count, float clip) const;
};

// For each direction, the one function of an RNN, two of a GRU or three of an LSTM.
std::vector<GateFunction> read_gate_functions(const OpContext& ctx, size_t directions);

}  // namespace weft
