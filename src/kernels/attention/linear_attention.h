#pragma once

#include <cstddef>

#include "kernels/attention/heads.h"

namespace weft::kernels {

// For each token in turn, and each head's [key_size, value_size] state S:
//   S = exp(decay) * S;  S += k (beta * (v - S^T k))^T, or k v^T without beta;  y = scale * S^T q
struct LinearAttention {
  size_t batch = 0, kv_heads = 0, group = 1, tokens = 0, key_size = 0, value_size = 0;
  Heads q, k, v, y;  // Each has a column stride of one.
  Heads decay;       // Optional, with a column for each row of the state.
  Heads beta;        // Optional, with one column.
  float scale = 1;
  float* state = nullptr;  // Dense, and updated in place.
};

// Parallel.
void attend(const LinearAttention& problem);

}  // namespace weft::kernels
