#include "kernels/conv/grid.h"

namespace weft::kernels {

void PixelGrid::locate(size_t first, size_t count, size_t* input_offsets, size_t* output_offsets) const {
  const size_t last = rank - 1;
  for (size_t i = 0; i < count;) {
    size_t input = 0;
    size_t output = 0;
    for (size_t axis = rank, rest = first + i; axis-- > 0; rest /= sizes[axis]) {
      input += rest % sizes[axis] * input_steps[axis];
      output += rest % sizes[axis] * output_steps[axis];
    }
    for (size_t x = (first + i) % sizes[last]; x < sizes[last] && i < count; ++x, ++i) {
      input_offsets[i] = input;
      output_offsets[i] = output;
      input += input_steps[last];
      output += output_steps[last];
    }
  }
}

}  // namespace weft::kernels
