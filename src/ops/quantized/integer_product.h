#pragma once

#include "kernels/quantized/integer_gemm.h"
#include "ops/quantized/quants.h"

// The matrix products and convolutions of 8-bit integers are one operator each, under several names that differ in
// which inputs they have, and where.
namespace weft {

inline constexpr uint8_t kNoInput = 0xff;

// The positions of an operator's inputs. The first is always A.
struct Roles {
  uint8_t b;
  uint8_t a_scale = kNoInput, a_zero = kNoInput;
  uint8_t b_scale = kNoInput, b_zero = kNoInput;
  uint8_t y_scale = kNoInput, y_zero = kNoInput;
  uint8_t bias = kNoInput;
  // The bias is an int32 that joins the sum, and the three scales are combined before they are applied. Otherwise the
  // operator acts as float operators between DequantizeLinear and QuantizeLinear would.
  bool requantizes = false;
  bool quantizes_a = false;  // A is float32, for DynamicQuantizeLinear.
};

inline constexpr Roles kIntegerRoles = {.b = 1, .a_zero = 2, .b_zero = 3};
inline constexpr Roles kQLinearRoles = {3, 1, 2, 4, 5, 6, 7, 8, true};
// MatMulIntegerToFloat's inputs, and then the scale and zero point of Y.
inline constexpr Roles kFusedRoles = {1, 2, 4, 3, 5, 7, 8, 6};

// Checks the types of all inputs, and the shapes of those that describe Y. Returns the type of Y.
DType check_roles(const InferContext& ctx, const Roles& roles);

// Describes `y`, but for its stride and what may vary by row or column: A's scale, B's scale and the bias.
kernels::IntegerOutput integer_output(const RunContext& ctx, const Roles& roles, Tensor& y);

// The offset of each point of a grid, in row-major order, whose axes have these strides times these steps.
Tensor grid_offsets(const Shape& sizes, const Shape& steps, const Shape& strides);

}  // namespace weft
