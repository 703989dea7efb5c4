#include "formats/onnx/versions.h"

#include <algorithm>

#include "graph/algorithms.h"
#include "ops/op.h"

namespace weft::onnx {
namespace {

constexpr int64_t kOldestOpset = 13;

// The opset from which operators have their present form, or have an attribute.
struct Since {
  int64_t opset;
  const char* ops;
  const char* attribute = nullptr;
};

constexpr Since kOperators[] = {
    {14, "Add Sub Mul Div Relu CumSum Reshape GRU LSTM RNN HardSwish Trilu"},
    {15, "BatchNormalization Bernoulli CastLike Optional Shape"},
    {16, "If Loop RoiAlign"},
    {17, "BlackmanWindow HammingWindow HannWindow LayerNormalization MelWeightMatrix STFT SequenceMap"},
    {18,
     "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im LpPool Mish OptionalGetElement "
     "OptionalHasElement ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSumSquare "
     "ScatterElements ScatterND Split"},
    {19, "AveragePool DeformConv Equal Pad Resize"},
    {19, "Cast CastLike", "saturate"},
    {20,
     "AffineGrid DFT Gelu GridSample ImageDecoder IsInf ReduceMax ReduceMin RegexFullMatch StringConcat StringSplit"},
    {21, "DequantizeLinear GroupNormalization QLinearMatMul QuantizeLinear"},
    {23, "RMSNormalization RotaryEmbedding"},
    {23, "DequantizeLinear", "output_dtype"},
    {23, "QuantizeLinear", "precision"},
    {24, "Attention Swish TensorScatter"},
    {24, "Cast CastLike", "round_mode"},
    {26, "BitCast CumProd"},
    {27, "CausalConvWithState LinearAttention"},
    {27, "Range", "stash_type"},
    {3, "ai.onnx.ml.TreeEnsembleClassifier ai.onnx.ml.TreeEnsembleRegressor"},
    {4, "ai.onnx.ml.LabelEncoder"},
    {5, "ai.onnx.ml.TreeEnsemble"},
};

int64_t opset_for(DType dtype) {
  using enum DType;
  if (dtype == kInt2 || dtype == kUint2) return 25;
  if (dtype == kFloat8E8M0) return 24;
  if (dtype == kFloat4E2M1) return 23;
  if (dtype == kBfloat16) return 22;
  return is_in(dtype, kTinyFloatTypes | kTinyIntegerTypes) ? 21 : kOldestOpset;
}

int64_t opset_for(const ValueType& type) {
  // Identity, which may have to stand for an output, takes sequences and optionals from 16.
  return std::max<int64_t>(opset_for(type.dtype), type.optional || type.kind == ValueKind::kSequence ? 16 : 0);
}

int64_t opset_for(const Graph& graph, const Node& node) {
  int64_t opset = 1;
  for (const Since& since : kOperators) {
    if (find_word(since.ops, node.op) >= 0 && (since.attribute == nullptr || node.attributes.has(since.attribute))) {
      opset = since.opset;
    }
  }
  // From 22, a window may not start in the padding at the end.
  if (is_one_of(node.op, {"MaxPool", "AveragePool"}) && node.attributes.get_int("ceil_mode", 0) != 0) return 22;
  if (node.op == "Range" && node.input(0) != kNoId && is_in(graph.value(node.input(0)).type.dtype, kHalfTypes))
    return 27;
  return opset;
}

}  // namespace

std::vector<Opset> lowest_opsets(const Graph& root) {
  std::vector<Opset> opsets;
  const auto need = [&](std::string_view domain, int64_t version) {
    for (Opset& opset : opsets) {
      if (opset.domain != domain) continue;
      opset.version = std::max(opset.version, version);
      return;
    }
    opsets.push_back({std::string(domain), version});
  };
  need("", kOldestOpset);
  for_each_graph(root, [&](const Graph& graph) {
    for (const std::vector<Port>* ports : {&graph.inputs(), &graph.outputs()}) {
      for (const Port& port : *ports) need("", opset_for(port.declared));
    }
    for (ValueId id = 0; id < graph.value_limit(); ++id) {
      if (graph.has_value(id)) need("", opset_for(graph.value(id).type));
    }
    for (const NodeId id : graph.node_ids()) need(domain_of(graph.node(id).op), opset_for(graph, graph.node(id)));
  });
  return opsets;
}

int64_t ir_version_for(int64_t opset) {
  if (opset >= 23) return std::min<int64_t>(opset, 25) - 12;
  return opset >= 21 ? 10 : opset >= 19 ? 9 : opset >= 15 ? 8 : 7;
}

}  // namespace weft::onnx
