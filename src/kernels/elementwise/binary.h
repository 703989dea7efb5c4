#pragma once

#include <cstddef>

#include "kernels/elementwise/broadcast.h"

// Inner loops for the broadcast loop.
namespace weft::kernels {

// Two float32 inputs give float32. min and max keep a NaN from either side.
RunLoop add_floats, subtract_floats, multiply_floats, divide_floats, min_floats, max_floats, prelu_floats, power_floats;

// The second where the first is above zero, and zero elsewhere.
RunLoop where_positive_floats;

// Two float32 inputs give bool.
RunLoop equal_floats, less_floats, less_or_equal_floats, greater_floats, greater_or_equal_floats;

// Two bool inputs give bool.
RunLoop and_bools, or_bools, xor_bools, equal_bools;

// (x - mean) * scale + bias, from those four float32 inputs.
RunLoop shift_and_scale_floats;

// A bool input chooses between two inputs whose elements have this width.
RunLoop* select_loop(size_t width);

// y = a + b, all dense, on the calling thread. `y` may be either input.
inline void add(const float* a, const float* b, float* y, size_t count) {
  add_floats({.inputs = {a, b}, .repeated = 0, .output = y, .count = count, .parameters = nullptr});
}

}  // namespace weft::kernels
