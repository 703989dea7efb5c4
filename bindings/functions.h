#pragma once

#include <vector>

#include "session/eager.h"

namespace weft::bindings {

EagerState& eager_state();
// Leaves them on the stack, and returns how many they are.
int32_t give_results(std::vector<Value> results);

}  // namespace weft::bindings
