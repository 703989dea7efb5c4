#pragma once

#include <cstddef>
#include <cstdint>

// Conversions between floats and the integer quantised values that stand for them. All run on the calling thread.
namespace weft::kernels {

// real = (quantised value - zero) * scale
struct Affine {
  const float* scale;
  const float* zero;
  bool per_element = false;  // Otherwise one scale and one zero serve all elements.
};

// The quantised values of a type that is held in one byte.
struct QuantRange {
  int low, high;
};

// clamp(round(x / scale) + zero), with ties to even. NaN gives the lowest quantised value.
void quantize(const float* x, uint8_t* y, size_t count, const Affine& affine, QuantRange range);
void dequantize(const uint8_t* x, bool is_signed, float* y, size_t count, const Affine& affine);

// y = table[x], for a table of 256 bytes. `x` and `y` may be the same.
void map_bytes(const uint8_t* x, const uint8_t* table, uint8_t* y, size_t count);

// Grows [low, high] to cover the elements. Ignores NaN.
void extend_range(const float* x, size_t count, float& low, float& high);

// y = x - zero, exactly. `zero` is a byte of the same signedness.
void center(const uint8_t* x, bool is_signed, uint8_t zero, int16_t* y, size_t count);

}  // namespace weft::kernels
