#pragma once

#include <optional>

#include "partition/assignment.h"
#include "partition/lattice.h"

namespace weft::partition {

// Counts steps rather than seconds, so that a plan does not depend on the machine that made it.
class Budget {
 public:
  struct Exhausted {};

  explicit Budget(double steps) : left_(static_cast<int64_t>(steps)) {}

  void spend(uint64_t steps) {
    left_ -= static_cast<int64_t>(steps);
    if (left_ < 0) throw Exhausted();
  }

 private:
  int64_t left_;
};

struct Resources {
  uint32_t workers = 1;
  uint32_t stages = 0;  // Exactly so many, or any number if zero.
  bool replicate = false;
  double memory_bytes = kUnlimited;
};

struct Targets {
  double ms;  // For every stage and cut. Finite.
  double crossing_bytes = kUnlimited;
  uint32_t spare_workers = 0;  // So many of the first workers stay idle.
};

// An assignment that cuts only at the lattice's cuts and meets the targets, if there is one. Of those, it leaves the
// most of the first workers idle. Throws Budget::Exhausted.
std::optional<Assignment> find_assignment(const Workload& work, const Lattice& lattice, const Resources& resources,
                                          const Targets& targets, Budget& budget);

}  // namespace weft::partition
