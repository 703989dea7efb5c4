#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/attributes.h"
#include "kernels/elementwise/broadcast.h"
#include "kernels/elementwise/unary.h"

// weft.Elementwise runs several float32 operators over each block of the output while it is in cache. Its steps read
// slots: the first kMaxChainInputs are the node's inputs, and the rest are the results of earlier steps. The last step
// gives the output.
namespace weft {

inline constexpr size_t kMaxChainInputs = kernels::kMaxBroadcastInputs;
inline constexpr size_t kMaxChainSteps = 12;

struct ChainStep {
  std::string_view binary;  // An operator that binary_kernel knows. If empty, the step is `unary`.
  kernels::Unary unary;
  size_t operands[2] = {};
};

Attributes chain_attributes(std::span<const ChainStep> steps);
// The reverse. The names point into the attributes.
std::vector<ChainStep> chain_steps(const Attributes& attributes);

}  // namespace weft
