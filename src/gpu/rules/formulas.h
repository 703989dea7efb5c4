#pragma once

#include <optional>
#include <span>
#include <string>

#include "gpu/rule.h"
#include "kernels/elementwise/unary.h"

// Functions of single elements, as WGSL over those of math.wgsl. Every value is a float, and true is 1.
namespace weft::gpu {

// An expression in the elements `a` to `f`, and in two numbers of its own.
struct Formula {
  const char* expression = "a";
  float alpha = 0, beta = 0;
};

Formula formula_of(const kernels::Unary& function);
// For an operator that is one function of its inputs' elements. Null for any other.
const char* expression_of(std::string_view op);

// `fn name(a, b)`
std::string function_code(const char* name, const Formula& formula);
// `fn compute(a, b, c, d, e, f)`, which `map` wants, after some statements.
std::string compute_code(const Formula& formula, std::string_view statements = "");
// `fn activate(a, b)`, for the activation that was fused into a node.
std::string activation_code(const Graph& graph, const Node& node);

// Fills a dense view from up to six that broadcast to it. An absent one reads as zero.
void map(Step& step, const char* code, std::span<const View> inputs, const View& target);
View map(Step& step, const Formula& formula, std::initializer_list<View> inputs, const Shape& shape);

// A list with one element, or with one for each position along an axis, in a shape that broadcasts.
View along_axis(Step& step, const View& list, size_t axis, size_t rank);

}  // namespace weft::gpu
