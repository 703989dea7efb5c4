#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>

#include "kernels/elementwise/broadcast.h"
#include "kernels/elementwise/unary.h"
#include "ops/context.h"

// What the elementwise operators share.
namespace weft {

// The shape to which all the inputs broadcast.
Shape broadcast_inputs(const InferContext& ctx);

// Fills `output` from inputs that broadcast to it.
void map_tensors(kernels::RunLoop* loop, std::span<const Tensor* const> inputs, Tensor& output, size_t cost = 1,
                 const void* parameters = nullptr);
void map_tensors(kernels::RunLoop* loop, const Tensor& a, const Tensor& b, Tensor& output, size_t cost = 1);
void map_floats(const kernels::Unary& function, const Tensor& x, Tensor& y);

// An inner loop that applies `F` to one pair of elements at a time.
template <class In, auto F>
void scalar_loop(const kernels::Run& run) {
  const auto *a = static_cast<const In*>(run.inputs[0]), *b = static_cast<const In*>(run.inputs[1]);
  const size_t a_step = run.step(0), b_step = run.step(1);
  auto* y = static_cast<decltype(F(*a, *b))*>(run.output);
  for (const auto* end = y + run.count; y != end; ++y, a += a_step, b += b_step) *y = F(*a, *b);
}

// The kernels behind operators on float32, for chains of them. Each is empty or null for any other operator.
std::optional<kernels::Unary> unary_kernel(std::string_view op, const Attributes& attributes);
kernels::RunLoop* binary_kernel(std::string_view op);
// x to this power, if that has a kernel of its own.
std::optional<kernels::Unary> power_kernel(double exponent);

// Registry rows for a table in which each row has more to say. The row of an operator is at the same position.
template <class Row, size_t N>
constexpr std::array<OpDef, N> define_ops(const Row (&rows)[N], OpDef (*define)(const Row&)) {
  std::array<OpDef, N> ops = {};
  for (size_t i = 0; i < N; ++i) ops[i] = define(rows[i]);
  return ops;
}

}  // namespace weft
