#pragma once

#include "partition/search.h"

namespace weft::partition {

// A time that no assignment's slowest stage can beat, found without listing cuts.
double lower_bound_ms(const Workload& work, const Resources& resources);

}  // namespace weft::partition
