#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace weft {

// A bound on the bytes that a call of this function holds at once: arguments, results, constants and all in between.
// Its sizes must not depend on the contents of its arguments.
//
// The function does not run, and its memory is never all taken. Each distinct operator runs once, alone and on zeros,
// which shows what it overwrites, what it shares and how much scratch memory it takes.
int64_t measure_peak_bytes(const Graph& function, size_t threads);

}  // namespace weft
