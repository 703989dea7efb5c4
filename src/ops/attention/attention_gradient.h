#pragma once

#include <cstdint>

namespace weft {

// The gradients of a causal GroupQueryAttention that has no past, by its queries, keys and values. It has that
// operator's attributes for heads, scale and window, and never holds all the scores.
inline constexpr const char* kAttentionGradientOp = "weftnn.AttentionGradient";

namespace attention_gradient_inputs {
enum Input : uint8_t { kQuery, kKey, kValue, kResultGradient, kLastKeys, kBias };
}

}  // namespace weft
