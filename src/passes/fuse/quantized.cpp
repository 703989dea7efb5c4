#include "passes/fuse/quantized.h"

#include <algorithm>
#include <cmath>

#include "ops/fused_activation.h"
#include "ops/invoke.h"
#include "ops/quantized/integer_product.h"
#include "passes/fuse/activations.h"
#include "passes/fuse/quantized_values.h"
#include "passes/rewrite/pattern.h"

namespace weft {
namespace {

constexpr std::string_view kIntegerConv = "weft.IntegerConv";
constexpr std::string_view kIntegerMatMul = "weft.IntegerMatMul";
constexpr std::string_view kDequantizedMatMul = "weft.DequantizedMatMul";

// Where MatMulNBits and weft.DequantizedMatMul have it.
constexpr size_t kBlockBias = 5;

// A fused product scales its sums, not each operand. That is the same only if no dequantised value or term overflows.
bool has_huge_scale(const Graph& graph, const Node& dequantize) {
  constexpr float kMostScale = 1e15F;
  const Tensor* scale = graph.constant(dequantize.input(1));
  if (scale == nullptr) return false;
  const Tensor scales = convert_fast(*scale, DType::kFloat32);
  return std::ranges::any_of(scales.span<float>(), [](float each) { return std::abs(each) > kMostScale; });
}

// The DequantizeLinear node has one scale, or one for each index of this axis.
bool is_scaled_along(const Graph& graph, const Node& node, size_t axis) {
  if (is_scalar(graph, node.input(1))) return true;
  const auto rank = static_cast<int64_t>(type_of(graph, node.input(0)).shape.rank());
  const int64_t given = int_attribute(node, "axis");
  return rank > 1 && int_attribute(node, "block_size") == 0 &&
         (given < 0 ? given + rank : given) == static_cast<int64_t>(axis);
}

// Broadcast against a product, the value varies only from column to column, or filter to filter, and adds no axes.
// `whole` refuses one element for many columns.
bool goes_by_column(const Shape& shape, const Shape& product, bool is_conv, bool whole = false) {
  if (!shape.is_static()) return false;
  if (shape.rank() == 0 && !whole) return true;
  if (product.rank() == 0 || shape.rank() > product.rank()) return false;
  const int64_t axis = is_conv ? 1 - static_cast<int64_t>(product.rank()) : -1;
  const Dim count = shape.product();
  return (count == 1 && !whole) || (count == shape.dim(axis) && count == product.dim(axis));
}

bool is_per_column(const Graph& graph, ValueId id, const Shape& product, bool is_conv, bool whole = false) {
  return is_float32(graph, id) && goes_by_column(type_of(graph, id).shape, product, is_conv, whole);
}

// A product's last axis is not its columns if B is a vector.
bool has_columns(const Graph& graph, ValueId b) { return type_of(graph, b).shape.rank() >= 2; }

// A Gemm that only multiplies, and adds a bias by column. Any other operator passes.
bool is_plain_gemm(const Match& m) {
  const Node& node = m.root();
  if (node.op != "Gemm") return true;
  const bool bias_fits =
      !m.has("bias") || (float_attribute(node, "beta") == 1 &&
                         is_per_column(m.graph, m["bias"], type_of(m.graph, node.output()).shape, false, true));
  return bias_fits && float_attribute(node, "alpha") == 1;
}

bool is_transposed(const Node& node, const char* name) { return node.attributes.get_int(name, 0) != 0; }

// Dynamic quantisation: an integer product, perhaps with an integer bias, cast and scaled by one or two scales.
bool fuse_scaled_product(Match& m) {
  const Node& product = m.node("p");
  const bool is_conv = product.op == "ConvInteger";
  const Shape& shape = m.shape("p");
  if (!is_float32(m.graph, m.root().output()) || !has_columns(m.graph, m["b"])) return false;
  const Shape& a_scale = m.shape("sa");
  if (m.has("sa") && (a_scale.product() != 1 || (a_scale.rank() > 0 && a_scale.rank() > shape.rank()))) return false;
  if (!is_per_column(m.graph, m["sb"], shape, is_conv)) return false;
  if (m.has("bias") && !goes_by_column(m.shape("bias"), shape, is_conv)) return false;
  const ValueId scale = m.has("sa") ? m["sa"] : m.graph.add_constant(Tensor::scalar(DType::kFloat32, 1));
  std::vector<ValueId> inputs = {m["a"], m["b"], scale, m["sb"], m["za"], m["zb"]};
  inputs.resize(kFusedArity.max, kNoId);
  inputs[kFusedRoles.integer_bias] = m["bias"];
  return m.replace(is_conv ? kIntegerConv : kIntegerMatMul, inputs, product.attributes);
}

// onnxruntime's own fusions of the same. Under our name they can absorb what follows them.
bool adopt_scaled_product(Match& m) {
  const std::vector<ValueId> inputs = m.root().inputs;
  return is_float32(m.graph, m.root().output()) && m.replace(kIntegerMatMul, inputs);
}

bool adopt_dynamic_product(Match& m) {
  Graph& graph = m.graph;
  if (!is_float32(graph, m.root().output())) return false;
  const ValueId quants = graph.add_value(), scale = graph.add_value(), zero = graph.add_value();
  infer_node(graph,
             graph.add_node({.op = "DynamicQuantizeLinear", .inputs = {m["a"]}, .outputs = {quants, scale, zero}}));
  return m.replace(kIntegerMatMul, {quants, m["b"], scale, m["sb"], zero, m["zb"], m["bias"]});
}

// Whether the sum of a product of bytes fits in 32 bits, whatever they are. A float product does not wrap.
bool sum_fits(const Match& m) {
  constexpr Dim kMostTerms = INT32_MAX / (255 * 255);
  const Node& root = m.root();
  const Shape& b = m.shape("b");
  const Dim terms = root.op == "Conv" ? b.product(1)
                                      : merge_dims(m.shape("a").dim(is_transposed(root, "transA") ? -2 : -1),
                                                   b.dim(is_transposed(root, "transB") ? -1 : -2));
  return is_known(terms) && terms <= kMostTerms;
}

// Static quantisation: a float product of two dequantised operands.
bool fuse_dequantized_operands(Match& m) {
  const Graph& graph = m.graph;
  const Node& root = m.root();
  const Node& a = m.node("a");
  const Node& b = m.node("b");
  const bool is_conv = root.op == "Conv";
  if (!is_float32(graph, root.output()) || !is_plain_gemm(m) || !has_columns(graph, m["b"])) return false;
  if (!is_bytewise(graph, a, a.input(0)) || !is_bytewise(graph, b, b.input(0)) || !sum_fits(m)) return false;
  const size_t columns = is_conv || is_transposed(root, "transB") ? 0 : m.shape("b").rank() - 1;
  if (!is_scalar(graph, a.input(1)) || !is_scaled_along(graph, b, columns)) return false;
  if (has_huge_scale(graph, a) || has_huge_scale(graph, b)) return false;
  Attributes attributes = root.attributes;
  attributes.erase("alpha");
  attributes.erase("beta");
  return m.replace(is_conv ? kIntegerConv : kIntegerMatMul,
                   {a.input(0), b.input(0), a.input(1), b.input(1), a.input(2), b.input(2), m["bias"]}, attributes);
}

// Quantised weights only: the activations stay floats.
bool fuse_dequantized_weights(Match& m) {
  const Graph& graph = m.graph;
  const Node& root = m.root();
  const Node& b = m.node("b");
  if (!is_in(m.type("w").dtype, kByteQuantTypes | kTinyIntegerTypes) || m.shape("w").rank() != 2) return false;
  if (!is_in(m.type("s").dtype, kRealTypes) || m.type("b").dtype != m.type("s").dtype) return false;
  if (!is_plain_gemm(m) || is_transposed(root, "transA")) return false;
  if (m.has("t") && permutation_of(graph, m.node("t")) != Shape{1, 0}) return false;
  const bool transposed = is_transposed(root, "transB") != m.has("t");
  const int64_t block = int_attribute(b, "block_size");
  const int64_t axis = int_attribute(b, "axis") & 1;
  const bool in_blocks = block > 0 && block % 16 == 0 && (axis == 1) == transposed;
  if (!in_blocks && !is_scaled_along(graph, b, transposed ? 0 : 1)) return false;
  if (has_huge_scale(graph, b)) return false;
  return m.replace(kDequantizedMatMul, {m["a"], m["w"], m["s"], m["z"], kNoId, m["bias"]},
                   Attributes().set_int("axis", axis).set_int("block_size", block).set_int("transB", transposed));
}

// An embedding table: only the rows that are asked for need dequantising.
bool gather_first(Match& m) {
  Graph& graph = m.graph;
  const Node& table = m.node("table");
  const Shape& shape = m.shape("w");
  const int64_t gather_axis = int_attribute(m.root(), "axis");
  if (is_scalar(graph, m["s"])) {
    const ValueId quants = emit_typed(graph, "Gather", {m["w"], m["i"]}, m.root().attributes);
    return m.replace("DequantizeLinear", {quants, m["s"], m["z"]}, table.attributes);
  }
  const DType dtype = m.type("w").dtype;
  if (shape.rank() != 2 || shape.product() == 0 || !is_in(dtype, kByteQuantTypes | kTinyIntegerTypes)) return false;
  // Without a zero point, GatherBlockQuantized would take the middle of uint8 for it.
  if (m.type("table").dtype != m.type("s").dtype || (dtype == DType::kUint8 && !m.has("z"))) return false;
  int64_t axis = int_attribute(table, "axis") & 1;
  const int64_t block = int_attribute(table, "block_size");
  ValueId parameters[] = {m["s"], m["z"]};
  if (block == 0) {
    // A scale for each index of one axis is a block that spans the other.
    axis = 1 - axis;
    for (ValueId& id : parameters) {
      if (id != kNoId) id = emit_typed(graph, "Unsqueeze", {id, add_ints(graph, {&axis, 1})});
    }
  }
  Attributes attributes;
  attributes.set_int("bits", 8)
      .set_int("block_size", block)
      .set_int("gather_axis", gather_axis)
      .set_int("quantize_axis", axis);
  return m.replace("com.microsoft.GatherBlockQuantized", {m["w"], m["i"], parameters[0], parameters[1]}, attributes);
}

// Puts the product `p` in place of the root, with these inputs set from `first` on.
bool extend_product(Match& m, size_t first, std::initializer_list<ValueId> more, const Attributes& attributes) {
  const Node& product = m.node("p");
  std::vector<ValueId> inputs = product.inputs;
  inputs.resize(std::max(inputs.size(), first + more.size()), kNoId);
  std::copy(more.begin(), more.end(), inputs.begin() + static_cast<ptrdiff_t>(first));
  return m.replace(product.op, inputs, attributes);
}

// The epilogue has a fixed order, so a step can join it only if no later one has.
bool can_absorb(const Match& m, size_t slot) {
  const Node& product = m.node("p");
  if (product.attributes.has("activation") || !is_float32(m.graph, m["p"])) return false;
  if (!has_columns(m.graph, product.input(kFusedRoles.b))) return false;
  for (const size_t step : {kFusedRoles.bias, kFusedRoles.factor, kFusedRoles.shift, kFusedRoles.residual}) {
    if (step >= slot && product.input(step) != kNoId) return false;
  }
  return true;
}

bool absorb_by_column(Match& m, size_t slot) {
  const Node& product = m.node("p");
  return can_absorb(m, slot) && is_per_column(m.graph, m["x"], m.shape("p"), product.op == kIntegerConv) &&
         extend_product(m, slot, {m["x"]}, product.attributes);
}

bool absorb_factor(Match& m) { return absorb_by_column(m, kFusedRoles.factor); }

bool absorb_addend(Match& m) {
  if (absorb_by_column(m, kFusedRoles.bias) || absorb_by_column(m, kFusedRoles.shift)) return true;
  // Shapes that only may differ are left to the operator, which broadcasts if they do.
  const Shape& product = m.shape("p");
  const Shape& addend = m.shape("x");
  return can_absorb(m, kFusedRoles.residual) && product.has_rank() && addend.has_rank() &&
         !shapes_conflict(product, addend) && extend_product(m, kFusedRoles.residual, {m["x"]}, m.node("p").attributes);
}

bool absorb_block_bias(Match& m) {
  const Node& product = m.node("p");
  if (product.input(kBlockBias) != kNoId || product.attributes.has("activation")) return false;
  return is_per_column(m.graph, m["bias"], m.shape("p"), false, true) &&
         extend_product(m, kBlockBias, {m["bias"]}, product.attributes);
}

bool absorb_activation(Match& m) {
  Attributes attributes = m.node("p").attributes;
  const std::optional<kernels::Activation> activation = as_activation(m.graph, m.root());
  if (!activation || m.root().input(0) != m["p"] || !is_float32(m.graph, m["p"]) || attributes.has("activation"))
    return false;
  set_fused_activation(attributes, *activation);
  return extend_product(m, 0, {}, attributes);
}

bool absorb_quantize(Match& m) {
  const Node& root = m.root();
  if (!is_float32(m.graph, m["p"]) || !is_bytewise(m.graph, root, root.output())) return false;
  if (!is_scalar(m.graph, m["s"]) || int_attribute(root, "precision") != 0) return false;
  if (m.node("p").input(kFusedRoles.residual) != kNoId) return false;
  const DType dtype = type_of(m.graph, root.output()).dtype;
  const ValueId zero = m.has("z") ? m["z"] : m.graph.add_constant(Tensor::scalar(dtype, 0));
  return extend_product(m, kFusedRoles.y_scale, {m["s"], zero}, m.node("p").attributes);
}

bool fuse_half_weight(Match& m) { return m.type("b").dtype == DType::kFloat16 && fuse_dequantized_weights(m); }

constexpr const char* kWeightProduct = "MatMul/Gemm(a, t=Transpose?(b=DequantizeLinear!(#w, #s, #z?)), bias?)";
constexpr Fusion kHalfFusions[] = {{kWeightProduct, fuse_half_weight}};

constexpr PatternPart kParts[] = {
    {"sums", "Cast(Add?(p=MatMulInteger/ConvInteger(a, b, za?, zb?), bias))"},
    {"integer_product", "weft.IntegerConv/weft.IntegerMatMul(...)"},
};

constexpr Fusion kFusions[] = {
    {"Mul(@sums, Mul!(sa, sb))", fuse_scaled_product},
    {"Mul(@sums, sb)", fuse_scaled_product},
    {"com.microsoft.MatMulIntegerToFloat(...)", adopt_scaled_product},
    {"com.microsoft.DynamicQuantizeMatMul(a, b, sb, zb?, bias?)", adopt_dynamic_product},
    {"MatMul/Gemm/Conv(a=DequantizeLinear!(...), b=DequantizeLinear!(...), bias?)", fuse_dequantized_operands},
    {kWeightProduct, fuse_dequantized_weights},
    {"Gather(table=DequantizeLinear!(#w, #s, #z?), i)", gather_first},
    {"Add(p=@integer_product, x)", absorb_addend},
    {"Mul(p=@integer_product, x)", absorb_factor},
    {"Add(p=weft.DequantizedMatMul/com.microsoft.MatMulNBits(...), bias)", absorb_block_bias},
    {"QuantizeLinear(p=@integer_product, s, z?)", absorb_quantize},
    {"*(p=(@integer_product | weft.DequantizedMatMul(...)), ...)", absorb_activation},
};

}  // namespace

void fuse_quantized_half_weights(Graph& graph) { fuse(graph, kHalfFusions); }

void fuse_quantized(Graph& graph) { fuse(graph, kFusions, kParts); }

}  // namespace weft
