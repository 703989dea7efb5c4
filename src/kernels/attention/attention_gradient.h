#pragma once

#include <cstddef>

namespace weft::kernels {

// Causal attention over one sequence that has no past, and the gradient of its result. Each tensor is dense, as
// [tokens, heads, size].
struct AttentionGradient {
  size_t tokens, heads, kv_heads, size;
  size_t keys;    // Those after these are padding.
  size_t window;  // Zero for none.
  float scale;
  const float *q, *k, *v, *dy;
  // Added to the scores, if it is not null.
  const float* bias;
  size_t bias_head_stride, bias_row_stride;
  float *dq, *dk, *dv;
};

// Computes the weights again, for a few queries at a time. Parallel.
void attention_gradient(const AttentionGradient& problem);

}  // namespace weft::kernels
