#pragma once

#include <cstdint>

#include "train/differentiate.h"

namespace weft {

// A bound on the bytes that a call of this function holds at once: arguments, results, constants and all in between.
// The matrices of layers are left out, since the call shares them with their model. Its sizes must not depend on the
// contents of its arguments, whose symbolic dimensions have `sizes`.
//
// The function does not run, and its memory is never all taken. Each distinct operator runs once, alone and on zeros,
// which shows what it overwrites, what it shares and how much scratch memory it takes.
int64_t measure_peak_bytes(const Graph& function, train::Sizes sizes, size_t threads);

}  // namespace weft
