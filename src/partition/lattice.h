#pragma once

#include <optional>
#include <span>
#include <vector>

#include "partition/workload.h"

namespace weft::partition {

constexpr size_t kDefaultMaxCuts = 400'000;

// Cuts, which are sets of nodes that hold their members' producers, joined by steps that add one node. Smaller sets
// come first: the first is empty, and the last has every node.
struct Lattice {
  struct Cut {
    double ms;
    double crossing_bytes;
    uint32_t size;
    uint32_t parent;  // A cut without `added`, and otherwise the same.
    uint32_t added;
    uint32_t first_step;
  };
  struct Step {
    uint32_t node;
    uint32_t to;
  };

  std::span<const Step> steps_from(uint32_t cut) const {
    const size_t end = cut + 1 < cuts.size() ? cuts[cut + 1].first_step : steps.size();
    return {steps.data() + cuts[cut].first_step, steps.data() + end};
  }

  std::vector<Cut> cuts;
  std::vector<Step> steps;
};

// Every cut, unless there are more than `max_cuts` or listing them would take too much memory.
std::optional<Lattice> all_cuts(const Workload& work, size_t max_cuts);

// The cuts whose members all come less than `window` places after the first node of `order` that they lack. A window
// of 1 gives the order's prefixes, and each further place at most doubles their number.
Lattice cuts_near(const Workload& work, const NodeList& order, uint32_t window);

// For each cut, its members that feed no other member.
std::vector<NodeList> antichains(const Workload& work, const Lattice& lattice);

}  // namespace weft::partition
