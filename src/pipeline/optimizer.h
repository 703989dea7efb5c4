#pragma once

#include "pipeline/search.h"

namespace weft::pipeline {

struct Optimum {
  std::optional<Layout> layout;
  double lower_bound_ms = 0;
  bool exact = false;  // It is proved that no layout is faster by two parts in a billion, or that there is none.
};

// Searches all cuts if the limits allow, and otherwise those near some topological orders.
Optimum optimize(const Workload& work, const Resources& resources, size_t max_cuts, double max_steps);

}  // namespace weft::pipeline
