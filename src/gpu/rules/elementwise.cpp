// Operators whose results each depend on one element of each input.
#include "ops/elementwise/elementwise.h"

#include "gpu/rules/formulas.h"
#include "ops/elementwise/chain.h"
#include "ops/nodes.h"
#include "passes/fuse/activations.h"
#include "passes/rewrite/rewrite.h"

namespace weft::gpu {
namespace {

constexpr TypeSet kBool = types(DType::kBool);

void dispatch_map(Step& step) {
  View inputs[kMaxChainInputs];
  for (size_t i = 0; i < step.input_count(); ++i) inputs[i] = step.view(i);
  map(step, step.prepared().code, inputs, step.result());
}

std::string unary_code(const Graph& graph, const Node& node) {
  const std::optional<kernels::Activation> activation = as_activation(graph, node);
  return compute_code(formula_of(activation ? kernels::Unary{.activation = *activation}
                                            : unary_kernel(node.op, node.attributes).value_or(kernels::Unary())));
}

const char* refuse_unknown_form(const Graph& graph, const Node& node) {
  return as_activation(graph, node) ? nullptr : "no shader for its attributes";
}

std::string listed_code(const Graph&, const Node& node) { return compute_code({expression_of(node.op)}); }

// Sum, Min and Max take any number of inputs.
std::string folding_code(const Graph&, const Node& node) {
  std::string statements = "var total = a; ";
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    statements += format("total = join(total, {}); ", std::string(1, static_cast<char>('a' + i)));
  }
  return function_code("join", {expression_of(node.op)}) + compute_code({"total"}, statements);
}

const char* refuse_many_inputs(const Graph&, const Node& node) {
  return node.inputs.size() > kMaxChainInputs ? "too many inputs" : nullptr;
}

std::string clip_code(const Graph&, const Node& node) {
  const std::string low = node.input(1) != kNoId ? "greatest(a, b)" : "a";
  return compute_code({(node.input(2) != kNoId ? format("least({}, c)", low) : low).c_str()});
}

std::string infinity_code(const Graph&, const Node& node) {
  return compute_code({"select(0.0, select(alpha, beta, has_sign(a)), is_infinite(a))",
                       int_attribute(node, "detect_positive") != 0 ? 1.0F : 0.0F,
                       int_attribute(node, "detect_negative") != 0 ? 1.0F : 0.0F});
}

std::string biased_gelu_code(const Graph&, const Node& node) {
  return compute_code({node.op == "com.microsoft.FastGelu" ? "gelu_by_tanh(a + b)" : "gelu(a + b)"});
}

std::string chain_code(const Graph&, const Node& node) {
  const auto slot = [](size_t index) {
    return index < kMaxChainInputs ? std::string(1, static_cast<char>('a' + index)) : format("slot{}", index);
  };
  std::string functions, statements;
  size_t next = kMaxChainInputs;
  for (const ChainStep& step : chain_steps(node.attributes)) {
    const std::string name = format("step{}", next);
    functions +=
        function_code(name.c_str(), step.binary.empty() ? formula_of(step.unary) : Formula{expression_of(step.binary)});
    statements += format("let {} = {}({}, {}); ", slot(next++), name, slot(step.operands[0]), slot(step.operands[1]));
  }
  return functions + compute_code({slot(next - 1).c_str()}, statements);
}

const char* rounding_to(DType dtype) {
  switch (dtype) {
    case DType::kBool: return "f32(magnitude_bits(a) != 0)";
    case DType::kFloat16: return "round_to_half(a)";
    case DType::kBfloat16: return "round_mantissa(a, 16)";
    // The upper bound is one too large, as a float must be, and becomes the largest int32 on the way back.
    case DType::kInt32: return "select(clamp(trunc(a), -0x1p31f, 0x1p31f), 0.0, is_nan(a))";
    default: Step::decline();
  }
}

// Shaders read every type as the float that it stands for, so most casts only give the same view another type.
void dispatch_cast(Step& step) {
  const View x = step.view(0);
  const DType from = step.input(0).dtype(), to = step.output_type(0).dtype;
  if (to == DType::kFloat32 || from == DType::kBool || from == to) return step.give(0, x);
  step.give(0, map(step, {rounding_to(to)}, {x}, x.shape));
}

const char* refuse_cast(const Graph& graph, const Node& node) {
  const bool is_to_integer = is_in(type_of(graph, node.output()).dtype, kSmallIntegerTypes);
  return is_to_integer && type_of(graph, node.input(0)).dtype != DType::kBool ? "no shader for its types" : nullptr;
}

void dispatch_batch_norm(Step& step) {
  const View x = step.view(0);
  const size_t axis = x.rank() == 1 ? 0 : step.attributes().get_int("channels_last", 0) != 0 ? x.rank() - 1 : 1;
  const auto parameter = [&](size_t index) { return along_axis(step, step.view(index), axis, x.rank()); };
  step.give(0, map(step, {"(a - d) * divide(b, root(e + alpha)) + c", step.attr_float("epsilon")},
                   {x, parameter(1), parameter(2), parameter(3), parameter(4)}, x.shape));
}

const char* refuse_training(const Graph&, const Node& node) {
  return int_attribute(node, "training_mode") != 0 ? "in training mode" : nullptr;
}

constexpr Rule unary(const char* op) { return {.op = op, .dispatch = dispatch_map, .code = unary_code}; }

constexpr Rule listed(const char* op, TypeSet input_types = kRealTypes, TypeSet output_types = kRealTypes) {
  return {.op = op,
          .dispatch = dispatch_map,
          .input_types = input_types,
          .output_types = output_types,
          .code = listed_code};
}

constexpr Rule comparison(const char* op) { return listed(op, kExactTypes, kBool); }

constexpr Rule folding(const char* op) {
  return {.op = op, .dispatch = dispatch_map, .refuse = refuse_many_inputs, .code = folding_code};
}

constexpr Rule kRules[] = {
    unary("Abs"),
    unary("Neg"),
    unary("Floor"),
    unary("Ceil"),
    unary("Round"),
    unary("Sqrt"),
    unary("Reciprocal"),
    unary("Exp"),
    unary("Log"),
    unary("Erf"),
    unary("Sin"),
    unary("Cos"),
    unary("Tanh"),
    unary("Sigmoid"),
    unary("Softplus"),
    unary("Softsign"),
    unary("Mish"),
    unary("Relu"),
    unary("LeakyRelu"),
    unary("Elu"),
    unary("Selu"),
    unary("Celu"),
    unary("HardSigmoid"),
    unary("HardSwish"),
    unary("Swish"),
    unary("com.microsoft.QuickGelu"),
    unary("com.microsoft.Gelu"),
    {.op = "Gelu", .dispatch = dispatch_map, .refuse = refuse_unknown_form, .code = unary_code},
    listed("Add"),
    listed("Sub"),
    listed("Mul"),
    listed("Div"),
    listed("Pow"),
    listed("PRelu"),
    listed("Sign"),
    listed("Tan"),
    listed("Atan"),
    listed("weft.RoundToHalfPrecision"),
    listed("Where", kExactTypes, kExactTypes),
    comparison("Equal"),
    comparison("Less"),
    comparison("LessOrEqual"),
    comparison("Greater"),
    comparison("GreaterOrEqual"),
    comparison("And"),
    comparison("Or"),
    comparison("Xor"),
    comparison("Not"),
    comparison("IsNaN"),
    folding("Sum"),
    folding("Min"),
    folding("Max"),
    {.op = "com.microsoft.BiasGelu", .dispatch = dispatch_map, .code = biased_gelu_code},
    {.op = "com.microsoft.FastGelu", .dispatch = dispatch_map, .code = biased_gelu_code},
    {.op = "IsInf", .dispatch = dispatch_map, .output_types = kBool, .code = infinity_code},
    {.op = "Clip", .dispatch = dispatch_map, .code = clip_code},
    {.op = "weft.Elementwise", .dispatch = dispatch_map, .code = chain_code},
    {.op = "Cast",
     .dispatch = dispatch_cast,
     .input_types = kExactTypes,
     .output_types = kExactTypes | types(DType::kInt32),
     .refuse = refuse_cast},
    {.op = "BatchNormalization", .dispatch = dispatch_batch_norm, .refuse = refuse_training},
    {.op = "weft.BatchNormalization", .dispatch = dispatch_batch_norm, .refuse = refuse_training},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::gpu
