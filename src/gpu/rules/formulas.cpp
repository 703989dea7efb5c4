#include "gpu/rules/formulas.h"

#include <bit>

#include "ops/fused_activation.h"

namespace weft::gpu {
namespace {

// In the order of Activation::Kind.
constexpr const char* kActivations[] = {
    "a",
    "clamped(a, alpha, beta)",
    "select(a, alpha * a, a < 0)",
    "sigmoid(a)",
    "hyperbolic_tangent(a)",
    "clamped(alpha * a + beta, 0, 1)",
    "a * clamped(alpha * a + beta, 0, 1)",
    "a * sigmoid(alpha * a)",
    "gelu(a)",
    "gelu_by_tanh(a)",
};
static_assert(std::size(kActivations) == static_cast<size_t>(kernels::Activation::Kind::kGeluTanh) + 1);

// In the order of Unary::Kind.
constexpr const char* kFunctions[] = {
    nullptr,
    "float_of(magnitude_bits(a))",
    "float_of(bitcast<u32>(a) ^ 0x80000000)",
    "floor(a)",
    "ceil(a)",
    "round(a)",
    "a * a",
    "a * a * a",
    "root(a)",
    "divide(1, a)",
    "divide(1, root(a))",
    "exponential(a)",
    "logarithm(a)",
    "erf(a)",
    "sine(a)",
    "cosine(a)",
    "softplus(a)",
    "divide(a, abs(a) + 1)",
    "a * hyperbolic_tangent(softplus(a))",
    "beta * select(a, alpha * exponential_less_one(a), a < 0)",
    "select(a, alpha * exponential_less_one(a / alpha), a < 0)",
};
static_assert(std::size(kFunctions) == static_cast<size_t>(kernels::Unary::Kind::kCelu) + 1);

struct Row {
  const char* op;
  const char* expression;
};

constexpr Row kRows[] = {
    {"Add", "a + b"},
    {"Sum", "a + b"},
    {"Sub", "a - b"},
    {"Mul", "a * b"},
    {"Div", "divide(a, b)"},
    {"Min", "least(a, b)"},
    {"Max", "greatest(a, b)"},
    {"Pow", "power(a, b)"},
    {"PRelu", "select(a, a * b, a < 0)"},
    {"weft.WherePositive", "select(0.0, b, is_less(0, a))"},
    {"Equal", "f32(is_equal(a, b))"},
    {"Less", "f32(is_less(a, b))"},
    {"Greater", "f32(is_less(b, a))"},
    {"LessOrEqual", "f32(is_less(a, b) || is_equal(a, b))"},
    {"GreaterOrEqual", "f32(is_less(b, a) || is_equal(a, b))"},
    {"And", "a * b"},
    {"Or", "max(a, b)"},
    {"Xor", "f32(a != b)"},
    {"Not", "1 - a"},
    {"Where", "select(c, b, a != 0)"},
    {"IsNaN", "f32(is_nan(a))"},
    {"Sign", "select(f32(is_less(0, a)) - f32(is_less(a, 0)), a, is_nan(a))"},
    {"Tan", "divide(sine(a), cosine(a))"},
    {"Atan", "arc_tangent(a)"},
    {"weft.RoundToHalfPrecision", "select(a, round_mantissa(a, 13), abs(a) < 0x1p127f)"},
};

// As bits, since WGSL has no literal for an infinity.
std::string body_of(const Formula& formula) {
  return format("let alpha = float_of({}u); let beta = float_of({}u); return {};",
                std::bit_cast<uint32_t>(formula.alpha), std::bit_cast<uint32_t>(formula.beta), formula.expression);
}

}  // namespace

Formula formula_of(const kernels::Unary& function) {
  const auto& [activation, alpha, beta] = function.activation;
  const char* own = kFunctions[static_cast<size_t>(function.kind)];
  return {own != nullptr ? own : kActivations[static_cast<size_t>(activation)], alpha, beta};
}

const char* expression_of(std::string_view op) {
  for (const Row& row : kRows) {
    if (op == row.op) return row.expression;
  }
  return nullptr;
}

std::string function_code(const char* name, const Formula& formula) {
  return format("fn {}(a: f32, b: f32) -> f32 { {} }\n", name, body_of(formula));
}

std::string compute_code(const Formula& formula, std::string_view statements) {
  return format("fn compute(a: f32, b: f32, c: f32, d: f32, e: f32, f: f32) -> f32 { {}{} }", statements,
                body_of(formula));
}

std::string activation_code(const Graph&, const Node& node) {
  return function_code("activate", formula_of({.activation = fused_activation(node.attributes)}));
}

void map(Step& step, const char* code, std::span<const View> inputs, const View& target) {
  static constexpr const char* kNames[] = {"a_in", "b_in", "c_in", "d_in", "e_in", "f_in"};
  static constexpr const char* kStrides[] = {"a_strides", "b_strides", "c_strides",
                                             "d_strides", "e_strides", "f_strides"};
  constexpr size_t kInputs = std::size(kNames);
  const auto input = [&](size_t i) { return i < inputs.size() ? inputs[i] : View(); };
  Shape strides[kInputs];
  const Shape* all_strides[kInputs];
  for (size_t i = 0; i < kInputs; ++i) {
    strides[i] = input(i).expanded(target.shape).strides;
    all_strides[i] = &strides[i];
  }
  const Walk walk(target.shape, all_strides);
  Kernel kernel = step.kernel("math map");
  kernel.code(code).axes("sizes", walk.sizes, 1);
  for (size_t i = 0; i < kInputs; ++i) kernel.axes(kStrides[i], walk.strides[i]);
  for (size_t i = 0; i < kInputs; ++i) kernel.input(kNames[i], input(i));
  kernel.count("count", target.shape.product()).output("y", target).dispatch_threads(target.shape.product());
}

View map(Step& step, const Formula& formula, std::initializer_list<View> inputs, const Shape& shape) {
  const View target = step.allocate(shape);
  map(step, step.intern(compute_code(formula)), inputs, target);
  return target;
}

View along_axis(Step& step, const View& list, size_t axis, size_t rank) {
  if (!list) return list;
  Shape shape = Shape::filled(rank, 1);
  if (list.shape.product() > 1) shape[axis] = list.shape.product();
  return step.reshape(list, shape);
}

}  // namespace weft::gpu
