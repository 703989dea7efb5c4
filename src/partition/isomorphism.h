#pragma once

#include "partition/cost_graph.h"

namespace weft::partition {

// What two nodes need in common to match, beside their edges. Each includes those before it.
enum class Likeness : uint8_t { kStructure, kDescriptions, kCosts };

// Whether renaming the nodes of one graph gives the other. Throws a limit error rather than search for long.
bool is_isomorphic(const CostGraph& a, const CostGraph& b, Likeness likeness);

}  // namespace weft::partition
