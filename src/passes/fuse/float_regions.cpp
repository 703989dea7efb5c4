#include <algorithm>

#include "ops/expr/builder_scope.h"
#include "ops/expr/expansion.h"
#include "ops/quantized/qlinear.h"
#include "passes/fuse/quantized_bytes.h"
#include "passes/fuse/quantized_values.h"
#include "passes/rewrite/pattern.h"

namespace weft {
namespace {

// How many operators a conversion moves past. Exporters put few between a conversion and a product.
constexpr int kMostSteps = 4;

// Adds a node like `original` on other inputs, and returns its new outputs.
std::vector<ValueId> emit_like(Graph& graph, const Node& original, std::vector<ValueId> inputs) {
  Node node = {
      .op = original.op, .name = original.name, .inputs = std::move(inputs), .attributes = original.attributes};
  for (const ValueId output : original.outputs) node.outputs.push_back(output == kNoId ? kNoId : graph.add_value());
  infer_node(graph, graph.add_node(node));
  return node.outputs;
}

// Inference of the whole graph may have known more of the shape than that of one node does.
void copy_shape(Graph& graph, ValueId from, ValueId to, DType dtype) {
  graph.set_type(to, ValueType::tensor(dtype, type_of(graph, from).shape));
}

// A QLinear operator, as the three steps that it stands for. The layout pass and the fusions then need to know no
// other.
bool spell_out(Match& m) {
  Graph& graph = m.graph;
  const Node& node = m.root();
  const QLinearLayout layout = qlinear_layout(require_op(node.op), node.inputs.size());
  if (node.attributes.get_int("channels_last", 0) != 0 || node.attributes.get_int("opset", 13) < 13) return false;
  if (!is_bytes(graph, node.output()) || !is_scalar(graph, node.input(layout.result))) return false;
  for (size_t i = 0; i < layout.count; ++i) {
    if (!is_scalar(graph, node.input(layout.first + 3 * i + 1))) return false;
  }
  const expr::InferringScope scope(graph);
  expr::expand_node(m.root_id(), expr::SizeChecks::kByExpansion);
  return true;
}

// Each element of its results is one of input 0, or for Pad a zero.
bool only_moves(const Graph& graph, const Node& node) {
  if (node.op == "Pad") return node.input(2) == kNoId || scalar_of(graph, node.input(2)) == 0;
  if (node.op == "Resize") {
    return node.attributes.get_string("mode", "nearest") == "nearest" &&
           node.attributes.get_string("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  }
  return has_trait(node, kSelects);
}

// Whatever reads the node's results could do without floats.
bool leads_to_bytes(const Graph& graph, const Node& node, int steps) {
  const auto takes_bytes = [&](NodeId id) {
    const Node& reader = graph.node(id);
    return is_one_of(reader.op, {"QuantizeLinear", "Conv", "Gemm", "MatMul"}) ||
           (steps > 1 && only_moves(graph, reader) && leads_to_bytes(graph, reader, steps - 1));
  };
  return std::ranges::all_of(node.outputs, [&](ValueId output) {
    return output == kNoId ||
           (!graph.is_exposed(output) && std::ranges::all_of(graph.value(output).consumers, takes_bytes));
  });
}

// A window that lies wholly in the padding gives -infinity, which only the same quantisation makes the lowest byte.
bool pools_bytes(const Graph& graph, const Node& node, const Node& dequantize) {
  if (node.op != "MaxPool" || node.outputs.size() != 1) return false;
  const NodeId reader = only_consumer(graph, node.output());
  return reader != kNoId && graph.node(reader).op == "QuantizeLinear" &&
         is_round_trip(graph, dequantize, graph.node(reader));
}

bool delay_dequantize(Match& m) {
  Graph& graph = m.graph;
  if (!is_plain_conversion(graph, m.node("d")) || m.constant("x") != nullptr) return false;
  // The zero point stands for zero only under a finite scale.
  if (m.root().op == "Pad" && !encoding_of(graph, m.node("d"), 1, m["x"])) return false;
  const bool moves = only_moves(graph, m.root()) && leads_to_bytes(graph, m.root(), kMostSteps);
  if ((!moves && !pools_bytes(graph, m.root(), m.node("d"))) || !is_float32(graph, m.root().output())) return false;

  const Node node = m.root();
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = m["x"];
  if (node.op == "Pad") {
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[2] = m["z"];
  }
  const std::vector<ValueId> moved = emit_like(graph, node, inputs);
  for (size_t i = 0; i < moved.size(); ++i) {
    if (moved[i] == kNoId) continue;
    copy_shape(graph, node.outputs[i], moved[i], m.type("x").dtype);
    Node dequantize = {.op = "DequantizeLinear", .inputs = {moved[i], m["s"], m["z"]}, .outputs = {node.outputs[i]}};
    if (i == 0) {
      graph.replace_node(m.root_id(), std::move(dequantize));
    } else {
      graph.add_node(std::move(dequantize));
    }
  }
  return true;
}

bool advance_quantize(Match& m) {
  Graph& graph = m.graph;
  if (!is_plain_conversion(graph, m.root())) return false;
  Node mover = m.node("moved");
  for (ValueId& input : std::span(mover.inputs).first(mover.op == "Concat" ? mover.inputs.size() : 1)) {
    input = emit_typed(graph, "QuantizeLinear", {input, m["s"], m["z"]}, m.root().attributes);
  }
  return m.replace(mover.op, mover.inputs, mover.attributes);
}

// A MatMul of floats reads transposed weights where they are, and needs no copy.
bool wants_weights_in_order(const Graph& graph, const Node& reader) {
  if (is_one_of(reader.op, {"Conv", "ConvTranspose"})) return true;
  const Node* before = graph.producer(reader.input(0));
  return is_one_of(reader.op, {"Gemm", "MatMul"}) && before != nullptr && before->op == "DequantizeLinear";
}

bool transpose_weights(Match& m) {
  Graph& graph = m.graph;
  const Node& dequantize = m.node("d");
  const Shape order = permutation_of(graph, m.root());
  if (!order.has_rank() || order.rank() < 2 || int_attribute(dequantize, "block_size") != 0) return false;
  if (!is_bytes(graph, m["w"]) || type_of(graph, m.root().output()).dtype == DType::kUnknown) return false;
  for (const NodeId reader : graph.value(m.root().output()).consumers) {
    if (!wants_weights_in_order(graph, graph.node(reader))) return false;
  }
  Attributes attributes = dequantize.attributes;
  if (!is_scalar(graph, m["s"])) {
    const auto axis = static_cast<Dim>(resolve_axis(int_attribute(dequantize, "axis"), order.rank()));
    attributes.set_int("axis", std::find(order.begin(), order.end(), axis) - order.begin());
  }
  const ValueId transposed = graph.add_constant(evaluate("Transpose", {*m.constant("w")}, m.root().attributes));
  return m.replace("DequantizeLinear", {transposed, m["s"], m["z"]}, attributes);
}

constexpr Fusion kSpellings[] = {
    {"com.microsoft.QLinearSigmoid/com.microsoft.QLinearLeakyRelu/com.microsoft.QLinearSoftmax/"
     "com.microsoft.QLinearAveragePool/com.microsoft.QLinearGlobalAveragePool/com.microsoft.QLinearConcat/"
     "com.microsoft.QLinearWhere(...)",
     spell_out},
};

constexpr Fusion kMoves[] = {
    {"*(d=DequantizeLinear!(x, s, z?), ...)", delay_dequantize},
    {"Transpose(d=DequantizeLinear(#w, #s, #z?))", transpose_weights},
    {"QuantizeLinear(moved=Concat/Flatten/Reshape/Squeeze/Transpose/Unsqueeze(...), s, z?)", advance_quantize},
};

}  // namespace

void shrink_float_regions(Graph& graph) {
  if (!holds_bytes(graph)) return;
  fuse(graph, kSpellings);
  for (int step = 0; step < kMostSteps; ++step) {
    if (!fuse(graph, kMoves)) break;
  }
}

}  // namespace weft
