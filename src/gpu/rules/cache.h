#pragma once

#include "gpu/rule.h"

namespace weft::gpu {

// A KV cache grows along its rows, the last axis but one, into a buffer with room to spare.
bool is_kv_cache(const Value& value);

// A view of `shape` whose first rows are the cache at `input`, which is optional. The caller fills the others. No row
// that another view shows is ever changed, so a run that fails leaves the cache as it was.
View extend_cache(Step& step, size_t input, const Shape& shape, DType stored = DType::kFloat32);

}  // namespace weft::gpu
