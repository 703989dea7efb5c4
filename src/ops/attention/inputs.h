#pragma once

#include <cstdint>

// The positions of the inputs of attention operators, for the operators and for their expansions.
namespace weft {

namespace attention_inputs {
enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyLengths };
}  // namespace attention_inputs

namespace multi_head_inputs {
enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kBias,
  kKeyMask,
  kScoreBias,
  kPastKey,
  kPastValue,
  kPastLength,
  kCacheIndirection,
};
}  // namespace multi_head_inputs

// com.microsoft.Attention, which projects its input to queries, keys and values.
namespace projecting_inputs {
enum Input : uint8_t { kInput, kWeights, kBias, kKeyMask, kPast, kScoreBias, kPastLength };
}  // namespace projecting_inputs

namespace group_query_inputs {
enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastKeys,  // seqlens_k: each sequence's total length, less one.
  kTotalLength,
  kCos,
  kSin,
  kPositions,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
};
}  // namespace group_query_inputs

namespace linear_attention_inputs {
enum Input : uint8_t { kQuery, kKey, kValue, kPastState, kDecay, kBeta };
}  // namespace linear_attention_inputs

}  // namespace weft
