#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/elementwise/activation.h"
#include "kernels/quantized/quantize.h"

// The epilogue of the products of 8-bit integers.
namespace weft::kernels {

// Nothing, one element for all columns, or one for each.
template <class T>
struct PerColumn {
  const T* data = nullptr;
  size_t step = 0;

  T at(size_t column, T fallback = {}) const { return data == nullptr ? fallback : data[column * step]; }
  PerColumn from(size_t column) const { return {data == nullptr ? nullptr : data + column * step, step}; }
};

// Where the sums go, and what becomes of them on the way:
//   kInt32:  sum
//   kFloat:  activation(float(sum + integer_bias) * (scale * column_scale / divisor) + bias)
//            with `* factor + shift + residual` just before the activation, if any of those is given
//   kQuants: that, quantised with quant_scale and quant_zero
// For kFloat, each operation rounds as it would if it were an operator of its own.
struct IntegerOutput {
  enum class Kind : uint8_t { kInt32, kFloat, kQuants };
  Kind kind = Kind::kInt32;
  void* data = nullptr;
  size_t stride = 0;  // Elements from one row to the next.
  PerColumn<int32_t> integer_bias = {};
  float scale = 1;
  PerColumn<float> column_scale = {};
  float divisor = 1;
  PerColumn<float> bias = {};
  PerColumn<float> factor = {};
  PerColumn<float> shift = {};
  const float* residual = nullptr;  // Laid out as `data`. Only for kFloat.
  Activation activation = {};
  float quant_scale = 1;
  float quant_zero = 0;
  QuantRange range = {0, 255};
};

// Writes a rectangle of the output, on the calling thread. `sums` has kChunkColumns to a row, and whole panels.
void write_sums(const uint32_t* sums, size_t row, size_t rows, size_t column, size_t columns,
                const IntegerOutput& output);

}  // namespace weft::kernels
