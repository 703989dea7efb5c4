#pragma once

#include <cstddef>

#include "core/dtype.h"

namespace weft::kernels {

using CastLoop = void(const void* source, void* target, size_t count);

// A vector loop that does what core/convert.h does, or null for a pair that has none. It runs on the calling thread.
CastLoop* find_cast_loop(DType from, DType to);

}  // namespace weft::kernels
