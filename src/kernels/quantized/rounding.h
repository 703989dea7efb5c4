#pragma once

#include <cstddef>
#include <cstdint>

// Rounds a matrix of weights to integers. Each row is cut into blocks, and a weight stands for (quant - zero) * scale,
// with its block's scale and zero point. All are parallel.
namespace weft::kernels {

struct Grid {
  size_t bits;
  size_t block;  // The last of a row may be shorter.
  // Quants are then unsigned. Otherwise they are signed, and every zero point is 0.
  bool has_zero_points = false;
  bool has_half_scales = false;  // Each scale is one that float16 holds.
};

struct RoundedMatrix {
  Grid grid;
  size_t rows, length;
  float* scales;   // [rows, blocks]
  int8_t* zeros;   // The same.
  int8_t* quants;  // [rows, length]

  size_t blocks() const { return (length + grid.block - 1) / grid.block; }
};

// Fills the scales and zero points with those that give the least squared error, in which each column counts by its
// `importance`. A block that is not all finite gets a scale that is not.
void choose_scales(const float* weights, const float* importance, const RoundedMatrix& matrix);

// These two fill the quants.
void round_to_nearest(const float* weights, const RoundedMatrix& matrix);
// Makes the errors of a row cancel, for inputs x with this sum of x x^T, as GPTQ does. It uses `moments` up.
void round_for_inputs(const float* weights, float* moments, const RoundedMatrix& matrix);

// What the quants stand for.
void widen_rounded(const RoundedMatrix& matrix, float* weights);

}  // namespace weft::kernels
