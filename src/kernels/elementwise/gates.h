#pragma once

#include <cstddef>

// The arithmetic between the gates of a recurrent cell, on the calling thread. `y` may be any of the inputs.
namespace weft::kernels {

// y = a * b + c, or a * b if `c` is null.
void multiply_add(const float* a, const float* b, const float* c, float* y, size_t count);

// y = (1 - gate) * closed + gate * open
void mix(const float* gate, const float* closed, const float* open, float* y, size_t count);

}  // namespace weft::kernels
