#pragma once

#include "pipeline/search.h"

namespace weft::pipeline {

// A time that no layout's slowest stage can beat, found without listing cuts.
double lower_bound_ms(const Workload& work, const Resources& resources);

}  // namespace weft::pipeline
