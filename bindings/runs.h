#pragma once

#include "session/run.h"

namespace weft::bindings {

// Advances the run to its end. Leaves its outputs on the stack, and returns how many they are.
int32_t finish_run(Run run);

}  // namespace weft::bindings
