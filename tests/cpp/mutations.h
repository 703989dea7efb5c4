#pragma once

#include <string>

#include "node_cases.h"
#include "support.h"

namespace weft::testing {

inline constexpr int64_t k32 = int64_t{1} << 32;

// Those just past 32 bits look harmless once truncated.
inline constexpr int64_t kExtremes[] = {INT64_MIN, INT64_MIN + 1, INT64_MAX,       INT64_MAX - 1, INT32_MIN,
                                        INT32_MAX, k32 / 2,       k32 - 1,         k32,           k32 + 1,
                                        k32 + 2,   -k32,          -k32 - 1,        k32 / 4 - 1,   k32 / 8,
                                        1 << 16,   kUnknownDim,   kUnknownDim - 1, -kUnknownDim,  -kUnknownDim - 1};

// Makes one small change to the case's graph or feeds, which may well leave it invalid. Says what it did, or nothing
// if the change that it drew does not apply.
std::string mutate(NodeCase& subject, Dice& dice);

}  // namespace weft::testing
