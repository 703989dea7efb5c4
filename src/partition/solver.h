#pragma once

#include "partition/search.h"

namespace weft::partition {

struct Optimum {
  std::optional<Assignment> assignment;
  double lower_bound_ms = 0;
  bool exact = false;  // It is proved that no assignment is faster by two parts in a billion, or that there is none.
};

// Searches all cuts if the limits allow, and otherwise those near some topological orders.
Optimum solve(const Workload& work, const Resources& resources, size_t max_cuts, double max_steps);

}  // namespace weft::partition
