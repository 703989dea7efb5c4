#include <numeric>

#include "ops/elementwise/elementwise.h"
#include "ops/fused_activation.h"
#include "ops/quantized/integer_product.h"
#include "ops/quantized/qlinear.h"
#include "passes/fuse/activations.h"
#include "passes/fuse/quantized_bytes.h"
#include "passes/fuse/quantized_values.h"
#include "passes/rewrite/pattern.h"

namespace weft {
namespace {

bool fuse_arithmetic(Match& m) {
  const Graph& graph = m.graph;
  const Node& a = m.node("a");
  const Node& b = m.node("b");
  const DType dtype = type_of(graph, m.root().output()).dtype;
  for (const Node* operand : {&a, &b}) {
    if (!is_plain_conversion(graph, *operand) || type_of(graph, operand->input(0)).dtype != dtype) return false;
  }
  if (!is_plain_conversion(graph, m.root())) return false;
  Attributes attributes;
  if (m.has("f")) {
    const std::optional<kernels::Activation> activation = as_activation(graph, m.node("f"));
    if (!activation || m.node("f").input(0) != m["y"]) return false;
    set_fused_activation(attributes, *activation);
  }
  return m.replace(m.node("y").op == "Add" ? "weft.QLinearAdd" : "weft.QLinearMul",
                   {a.input(0), a.input(1), a.input(2), b.input(0), b.input(1), b.input(2), m["s"], m["z"]},
                   attributes);
}

// Clamping keeps the order of values, so it makes no difference whether they were rounded to the same steps before.
bool absorb_clamp(Match& m) {
  const Graph& graph = m.graph;
  const std::optional<kernels::Activation> activation = as_activation(graph, m.node("f"));
  if (!activation || activation->kind != kernels::Activation::Kind::kClamp) return false;
  Node producer = m.node("p");
  const size_t scale = is_one_of(producer.op, {"weft.IntegerConv", "weft.IntegerMatMul"})
                           ? kFusedRoles.y_scale
                           : qlinear_layout(require_op(producer.op), producer.inputs.size()).result;
  if (producer.attributes.has("activation") || !is_round_trip(graph, m.node("d"), m.root())) return false;
  if (encoding_of(graph, producer, scale, m["p"]) != encoding_of(graph, m.node("d"), 1, m["p"])) return false;
  set_fused_activation(producer.attributes, *activation);
  return m.replace(producer.op, producer.inputs, producer.attributes);
}

// What the node makes of `x` as its first input. Empty if it fails, or if another input is not constant.
Tensor apply_node(const Graph& graph, const Node& node, const Tensor& x) {
  std::vector<Value> inputs(node.inputs.size());
  inputs[0] = x;
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (node.inputs[i] == kNoId) continue;
    const Tensor* constant = graph.constant(node.inputs[i]);
    if (constant == nullptr) return {};
    inputs[i] = *constant;
  }
  const std::vector<Value> results = try_evaluate(node, inputs);
  return results.empty() ? Tensor() : results[0].tensor();
}

// A byte has so few values that the separate operators can be run on them all, once.
bool tabulate(Match& m) {
  Graph& graph = m.graph;
  const Node& dequantize = m.node("d");
  if (!m.has("f") && is_round_trip(graph, dequantize, m.root())) return m.replace_with(dequantize.input(0));
  if (!is_plain_conversion(graph, dequantize) || !is_plain_conversion(graph, m.root())) return false;
  const Node* function = m.has("f") ? &m.node("f") : nullptr;
  if (function != nullptr && !as_activation(graph, *function) && !unary_kernel(function->op, function->attributes))
    return false;

  Tensor table(type_of(graph, dequantize.input(0)).dtype, {256});
  std::iota(table.data<uint8_t>(), table.data<uint8_t>() + table.count(), uint8_t{0});
  for (const Node* step : {&dequantize, function, &m.root()}) {
    if (step != nullptr) table = apply_node(graph, *step, table);
    if (!table) return false;
  }
  return m.replace("weft.MapBytes", {dequantize.input(0), graph.add_constant(table)});
}

constexpr PatternPart kParts[] = {
    {"arithmetic", "y=Add/Mul(a=DequantizeLinear!(...), b=DequantizeLinear!(...))"},
    {"quantizer", "weft.IntegerConv/weft.IntegerMatMul/weft.QLinearAdd/weft.QLinearMul(...)"},
};

constexpr Fusion kFusions[] = {
    {"QuantizeLinear((@arithmetic | f=*(@arithmetic, ...)), s, z?)", fuse_arithmetic},
    {"QuantizeLinear(f=Clip/Relu(d=DequantizeLinear(p=@quantizer, ...), ...), ...)", absorb_clamp},
    {"QuantizeLinear((d=DequantizeLinear!(...) | f=*(d=DequantizeLinear!(...), ...)), ...)", tabulate},
};

}  // namespace

void fuse_byte_operators(Graph& graph) {
  if (holds_bytes(graph)) fuse(graph, kFusions, kParts);
}

}  // namespace weft
