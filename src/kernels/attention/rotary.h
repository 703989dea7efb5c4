#pragma once

#include <cstddef>

#include "kernels/attention/heads.h"

namespace weft::kernels {

// Rotary position embedding: rotates pairs of elements at the start of each row, and copies the rest.
struct Rotary {
  size_t batch = 0, heads = 0, rows = 0, size = 0;
  Heads x, y;  // Both have a column stride of one, and they may be the same.
  size_t pairs = 0;
  bool interleaved = false;  // A pair is two neighbours, instead of elements i and i + pairs.
  const float* cos = nullptr;
  const float* sin = nullptr;         // Both are [positions, pairs].
  const size_t* positions = nullptr;  // [batch, rows]
};

// Parallel.
void rotate(const Rotary& problem);

}  // namespace weft::kernels
