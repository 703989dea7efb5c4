#pragma once

#include "core/function_ref.h"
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
  // These are applied in this order, with the scales after the first. See kernels::IntegerOutput.
  uint8_t integer_bias = kNoInput, bias = kNoInput, factor = kNoInput, shift = kNoInput, residual = kNoInput;
  // The three scales are combined before they are applied. Otherwise the operator acts as float operators between
  // DequantizeLinear and QuantizeLinear would.
  bool requantizes = false;
  bool quantizes_a = false;  // A is float32, for DynamicQuantizeLinear.
};

inline constexpr Roles kIntegerRoles = {.b = 1, .a_zero = 2, .b_zero = 3};
inline constexpr Roles kQLinearRoles = {.b = 3,
                                        .a_scale = 1,
                                        .a_zero = 2,
                                        .b_scale = 4,
                                        .b_zero = 5,
                                        .y_scale = 6,
                                        .y_zero = 7,
                                        .integer_bias = 8,
                                        .requantizes = true};
inline constexpr Roles kQGemmRoles = {.b = 3,
                                      .a_scale = 1,
                                      .a_zero = 2,
                                      .b_scale = 4,
                                      .b_zero = 5,
                                      .y_scale = 7,
                                      .y_zero = 8,
                                      .integer_bias = 6,
                                      .requantizes = true};
// The first seven are MatMulIntegerToFloat's inputs. The passes never give both a residual and Y's scale.
inline constexpr Roles kFusedRoles = {.b = 1,
                                      .a_scale = 2,
                                      .a_zero = 4,
                                      .b_scale = 3,
                                      .b_zero = 5,
                                      .y_scale = 7,
                                      .y_zero = 8,
                                      .integer_bias = 9,
                                      .bias = 6,
                                      .factor = 10,
                                      .shift = 11,
                                      .residual = 12};
inline constexpr Arity kFusedArity = {4, kFusedRoles.residual + 1};

// Checks the types of all inputs, and the shapes of those that describe Y. Returns the type of Y.
DType check_roles(const InferContext& ctx, const Roles& roles);

// The residual is broadcast with the product, as by the Add that it came from.
Shape result_shape(const InferContext& ctx, const Roles& roles, const Shape& product);

// Makes Y from a product of this shape. `multiply` gets a description of its output that lacks only the stride and what
// may vary by row or column.
Tensor integer_result(RunContext& ctx, const Roles& roles, const Shape& product,
                      FunctionRef<void(const kernels::IntegerOutput&)> multiply);

// The part of `whole` from element `offset` on. `parameter` gives an input's elements for the columns of that part.
template <class Parameter>
kernels::IntegerOutput output_part(kernels::IntegerOutput whole, const Roles& roles, size_t offset,
                                   Parameter parameter) {
  const size_t width = whole.kind == kernels::IntegerOutput::Kind::kQuants ? 1 : 4;
  whole.data = static_cast<std::byte*>(whole.data) + offset * width;
  if (whole.residual != nullptr) whole.residual += offset;
  parameter(roles.integer_bias, whole.integer_bias);
  parameter(roles.b_scale, whole.column_scale);
  parameter(roles.bias, whole.bias);
  parameter(roles.factor, whole.factor);
  parameter(roles.shift, whole.shift);
  return whole;
}

// The offset of each point of a grid, in row-major order, whose axes have these strides times these steps.
Tensor grid_offsets(const Shape& sizes, const Shape& steps, const Shape& strides);

}  // namespace weft
