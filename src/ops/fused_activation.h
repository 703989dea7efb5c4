#pragma once

#include "graph/attributes.h"
#include "kernels/elementwise/activation.h"

// How a `weft` operator carries an activation that was fused into it.
#define WEFT_ACTIVATION_ATTRIBUTES " activation=0 activation_alpha=0.0 activation_beta=0.0"

namespace weft {

inline kernels::Activation fused_activation(const Attributes& attributes) {
  return {static_cast<kernels::Activation::Kind>(attributes.get_int("activation", 0)),
          attributes.get_float("activation_alpha", 0), attributes.get_float("activation_beta", 0)};
}

inline void set_fused_activation(Attributes& attributes, const kernels::Activation& activation) {
  attributes.set_int("activation", static_cast<int64_t>(activation.kind))
      .set_float("activation_alpha", activation.alpha)
      .set_float("activation_beta", activation.beta);
}

}  // namespace weft
