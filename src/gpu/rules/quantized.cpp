// Quantised operators. Weights stay at their own width, and are dequantised as a product reads them. Activations are
// rounded as the model says, and then multiplied as floats.
#include <algorithm>

#include "gpu/rules/convolution.h"
#include "gpu/rules/formulas.h"
#include "ops/movement/positions.h"
#include "ops/nodes.h"
#include "ops/quantized/integer_product.h"
#include "passes/rewrite/rewrite.h"

namespace weft::gpu {
namespace {

constexpr TypeSet kOperandTypes = kRealTypes | kSmallIntegerTypes | types(DType::kInt32);
constexpr const char* kAttributesRefused = "no shader for its attributes";

View quantize(Step& step, const View& x, const View& scale, const View& zero) {
  const kernels::QuantRange range = quant_range(step.output_type(0).dtype);
  return map(step, {"quantize(a, b, c, alpha, beta)", static_cast<float>(range.low), static_cast<float>(range.high)},
             {x, scale, zero}, x.shape);
}

View dequantize(Step& step, const View& x, const View& scale, const View& zero) {
  return map(step, {"(a - c) * b"}, {x, scale, zero}, x.shape);
}

// Input 1 or 2 of QuantizeLinear or DequantizeLinear.
View affine_parameter(Step& step, size_t index) {
  const size_t rank = step.shape(0).rank();
  const bool is_along_axis = rank > 1 && step.shape(1).product() > 1;
  return along_axis(step, step.view(index), is_along_axis ? resolve_axis(step.attr_int("axis"), rank) : 0, rank);
}

void dispatch_quantize(Step& step) {
  step.give(0, quantize(step, step.view(0), affine_parameter(step, 1), affine_parameter(step, 2)));
}

void dispatch_dequantize(Step& step) {
  step.give(0, dequantize(step, step.view(0), affine_parameter(step, 1), affine_parameter(step, 2)));
}

const char* refuse_blocks(const Graph&, const Node& node) {
  return int_attribute(node, "block_size") != 0 || node.attributes.get_int("precision", 0) != 0 ? kAttributesRefused
                                                                                                : nullptr;
}

void dispatch_dynamic_quantize(Step& step) {
  const View x = step.dense(step.view(0));
  const Dim count = x.shape.product(), parts = std::min(ceil_div(count, kGroupSize), kGroupSize);
  const View bounds = step.allocate({kGroupSize, 2}), scale = step.allocate({}), zero = step.allocate({});
  const auto kernel = [&](const char* files) {
    return step.kernel(files).count("count", count).count("parts", parts).input("x", x);
  };
  kernel("range find_range").output("bounds", bounds).dispatch(parts, static_cast<double>(count));
  kernel("math range quantize_range")
      .input("bounds", bounds)
      .output("y", step.result())
      .output("y_scale", scale)
      .output("y_zero", zero)
      .dispatch(parts, static_cast<double>(count));
  step.give(1, scale);
  step.give(2, zero);
}

// An input with one element, or one for each column, as [columns or 1, 1].
View by_column(Step& step, size_t index) {
  const View view = step.view(index);
  return view ? step.reshape(view, {view.shape.product(), 1}) : view;
}

// Whatever goes by column is folded into the weights' scales and one bias.
void dispatch_integer_product(Step& step, const Roles& roles) {
  const bool is_conv = step.op().work == Work::kConvolution;
  const View b = is_conv ? step.view(roles.b) : columns_of(step, step.view(roles.b));
  const Shape list = {b.shape.dim(is_conv ? 0 : -2), 1};
  for (const size_t input : {roles.a_scale, roles.a_zero, roles.b_scale, roles.b_zero, roles.integer_bias, roles.bias,
                             roles.factor, roles.shift}) {
    const Dim count = step.has_input(input) ? step.shape(input).product() : 1;
    const bool is_of_a = input == roles.a_scale || input == roles.a_zero;
    if (count != 1 && (is_of_a || (!is_conv && count != step.shape(input).dim(-1)))) Step::decline();
  }
  const auto scalar = [&](size_t input) { return along_axis(step, step.view(input), 0, 0); };
  View a = dequantize(step, step.view(0), scalar(roles.a_scale), scalar(roles.a_zero));
  if (step.attributes().get_int("transA", 0) != 0) a = a.permuted({1, 0});

  Weights weights = {b, by_column(step, roles.b_scale), by_column(step, roles.b_zero)};
  Epilogue epilogue = {by_column(step, roles.bias), step.view(roles.residual)};
  if (const View sums = by_column(step, roles.integer_bias)) {
    epilogue.bias = map(step, {"a * (b * c) + d"}, {sums, scalar(roles.a_scale), weights.scales, epilogue.bias}, list);
  }
  if (const View factor = by_column(step, roles.factor)) {
    weights.scales = map(step, {"a * b"}, {weights.scales, factor}, list);
    epilogue.bias = map(step, {"a * b + c"}, {epilogue.bias, factor, by_column(step, roles.shift)}, list);
  } else if (const View shift = by_column(step, roles.shift)) {
    epilogue.bias = map(step, {"a + b"}, {epilogue.bias, shift}, list);
  }
  const View y =
      is_conv ? convolve(step, a, weights, epilogue) : multiply(step, a, weights, epilogue, step.output_shape());
  step.give(0, step.has_input(roles.y_scale) ? quantize(step, y, scalar(roles.y_scale), scalar(roles.y_zero)) : y);
}

const char* refuse_alpha(const Graph&, const Node& node) {
  return float_attribute(node, "alpha") != 1 ? kAttributesRefused : nullptr;
}

enum BlockInput : uint8_t { kA, kB, kScales, kZeros, kGroups, kBias };

// Rows of bytes, as rows of the narrower values that they hold.
View as_fields(Step& step, const View& given, Dim rows, Dim bits) {
  if (given.stored != DType::kUint8 || !given.is_dense()) Step::decline();
  View fields = step.reshape(given, {rows, given.shape.product() / rows});
  fields.stored = bits == 8 ? DType::kUint8 : bits == 4 ? DType::kUint4 : DType::kUint2;
  fields.offset *= 8 / bits;
  fields.shape[1] *= 8 / bits;
  fields.strides = fields.shape.strides();
  return fields;
}

void multiply_blocks(Step& step, const Weights& weights) {
  step.give(0, multiply(step, step.view(kA), weights, {step.view(kBias)}, step.output_shape()));
}

void dispatch_nbits(Step& step) {
  const Dim columns = step.attr_int("N"), bits = step.attr_int("bits"), block = step.attr_int("block_size");
  const Shape by_block = {columns, ceil_div(step.attr_int("K"), block)};
  View zeros = step.view(kZeros);
  if (zeros)
    zeros = step.input(kZeros).dtype() == DType::kUint8 ? as_fields(step, zeros, columns, bits)
                                                        : step.reshape(zeros, by_block);
  multiply_blocks(step, {as_fields(step, step.view(kB), columns, bits), step.reshape(step.view(kScales), by_block),
                         zeros, static_cast<float>(1 << (bits - 1)), block});
}

const char* refuse_groups(const Graph&, const Node& node) {
  return node.input(kGroups) != kNoId ? "it has g_idx" : nullptr;
}

void dispatch_dequantized_matmul(Step& step) {
  const Dim block = step.shape(kScales).product() == 1 ? 0 : step.attr_int("block_size");
  const auto parameter = [&](size_t index) {
    return block > 0 && step.has_input(index) ? columns_of(step, step.view(index)) : by_column(step, index);
  };
  multiply_blocks(step, {columns_of(step, step.view(kB)), parameter(kScales), parameter(kZeros), 0, block});
}

void dispatch_gather_quantized(Step& step) {
  enum Input : uint8_t { kData, kIndices, kRowScales, kRowZeros };
  const Shape& data = step.shape(kData);
  const Dim block = step.attr_int("block_size");
  if (data.rank() != 2 || block % 4 != 0) Step::decline();
  Weights table = {step.view(kData), step.view(kRowScales), step.view(kRowZeros), 0, block};
  if (step.input(kData).dtype() == DType::kUint8) {
    const Dim bits = step.attr_int("bits");
    table.values = as_fields(step, table.values, data[0], bits);
    if (table.zeros) table.zeros = as_fields(step, table.zeros, data[0], bits);
    table.zero = static_cast<float>(1 << (bits - 1));
  }
  const Tensor& indices = step.input(kIndices);
  look_up_rows(step, table, row_positions(indices, indices.count(), data, 0, 1));
}

const char* refuse_other_axes(const Graph& graph, const Node& node) {
  const bool takes_rows = type_of(graph, node.input(0)).shape.rank() == 2 &&
                          int_attribute(node, "gather_axis") % 2 == 0 &&
                          int_attribute(node, "quantize_axis") % 2 != 0 && int_attribute(node, "block_size") % 4 == 0;
  return takes_rows ? nullptr : kAttributesRefused;
}

constexpr Rule converting(const char* op, void (*dispatch)(Step&)) {
  return {.op = op,
          .dispatch = dispatch,
          .input_types = kOperandTypes,
          .output_types = kExactTypes,
          .refuse = refuse_blocks};
}

constexpr Rule multiplying(const char* op, void (*dispatch)(Step&),
                           Shape (*weight_order)(const OpContext&, const Shape&),
                           const char* (*refuse)(const Graph&, const Node&) = nullptr) {
  return {.op = op,
          .dispatch = dispatch,
          .input_types = kOperandTypes,
          .output_types = kExactTypes,
          .refuse = refuse,
          .code = activation_code,
          .weight_order = weight_order};
}

template <const Roles& kRoles>
constexpr Rule of_integers(const char* op, Shape (*weight_order)(const OpContext&, const Shape&),
                           const char* (*refuse)(const Graph&, const Node&) = nullptr) {
  Rule rule = multiplying(op, [](Step& step) { dispatch_integer_product(step, kRoles); }, weight_order, refuse);
  rule.weight_input = kRoles.b;
  return rule;
}

constexpr Rule kRules[] = {
    converting("QuantizeLinear", dispatch_quantize),
    converting("DequantizeLinear", dispatch_dequantize),
    converting("com.microsoft.QuantizeLinear", dispatch_quantize),
    converting("com.microsoft.DequantizeLinear", dispatch_dequantize),
    {.op = "DynamicQuantizeLinear", .dispatch = dispatch_dynamic_quantize, .output_types = kExactTypes},
    of_integers<kFusedRoles>("weft.IntegerMatMul", columns_order),
    of_integers<kQLinearRoles>("QLinearMatMul", columns_order),
    of_integers<kQGemmRoles>("com.microsoft.QGemm", columns_order, refuse_alpha),
    of_integers<kFusedRoles>("weft.IntegerConv", filter_order, refuse_volumes),
    of_integers<kQLinearRoles>("QLinearConv", filter_order, refuse_volumes),
    of_integers<kQLinearRoles>("com.microsoft.QLinearConv", filter_order, refuse_volumes),
    in_pieces(multiplying("com.microsoft.MatMulNBits", dispatch_nbits, nullptr, refuse_groups), 3),
    in_pieces(multiplying("weft.DequantizedMatMul", dispatch_dequantized_matmul, columns_order), 2),
    {.op = "com.microsoft.GatherBlockQuantized",
     .dispatch = dispatch_gather_quantized,
     .input_types = kOperandTypes,
     .engine_inputs = {1},
     .refuse = refuse_other_axes,
     .weight_input = 0,
     .rank_in_pieces = 2},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::gpu
