#pragma once

#include <vector>

#include "formats/weights/stored_weight.h"

namespace weft {

// Reads the header of a safetensors file. Throws kInvalidModel if it is damaged, and kUnsupported for a tensor that is
// not float32, float16 or bfloat16.
std::vector<StoredWeight> read_safetensors(ByteSource& source);

}  // namespace weft
