#include "passes/adapters/modules.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "decoders/weights.h"
#include "ops/linear/layers.h"
#include "passes/rewrite/pattern.h"

namespace weft {
namespace {

using decoders::kCheckpointNames;
using decoders::kGgufNames;
using decoders::WeightNames;

// The constant behind a matrix, or kNoId.
ValueId weight_behind(const Graph& graph, ValueId id) {
  while (const Node* node = graph.producer(id)) {
    if (!is_one_of(node->op, {"Transpose", "Cast", "DequantizeLinear", "Identity"})) return kNoId;
    id = node->inputs[0];
  }
  return graph.value(id).constant ? id : kNoId;
}

// PyTorch's exporter names a node "/model/layers.0/mlp/up_proj/MatMul", and may repeat a part, as in "/block/block.0".
std::string path_of(std::string_view node_name) {
  std::string path, last;
  for (const auto range : std::views::split(node_name.substr(1, node_name.rfind('/') - 1), '/')) {
    const std::string_view part(range);
    path += !last.empty() && part.starts_with(last + '.') ? part.substr(last.size())
                                                          : format("{}{}", path.empty() ? "" : ".", part);
    last = part;
  }
  return path;
}

std::string from_gguf(const Graph& graph, const std::string& name) {
  if (name == kGgufNames.output) return kCheckpointNames.output;
  const size_t role_start = name.rfind('.') + 1, layer_start = name.find('.');
  if (!name.starts_with(kGgufNames.layer_prefix) || role_start == 0) return name;
  const std::string role = name.substr(role_start);
  const bool has_gate = graph.find_value(format("{}{}.weight", name.substr(0, role_start), kGgufNames.gate)) != kNoId;
  for (const char* WeightNames::* field :
       {&WeightNames::query, &WeightNames::key, &WeightNames::value, &WeightNames::query_key_value,
        &WeightNames::attention_output, &WeightNames::gate, has_gate ? &WeightNames::up : &WeightNames::gate_and_up,
        &WeightNames::down}) {
    if (role != kGgufNames.*field) continue;
    return format("{}{}{}", kCheckpointNames.layer_prefix, name.substr(layer_start, role_start - layer_start),
                  kCheckpointNames.*field);
  }
  return name;
}

std::string name_of(const Graph& graph, const Node& node, const GraphValue& weight) {
  if (is_layer(node)) return from_gguf(graph, node.name);
  const size_t suffix = weight.name.rfind(".weight");
  const bool is_path = node.name.starts_with('/') && node.name.rfind('/') > 0;
  // A tied matrix has the name of the embedding.
  const bool is_own = suffix != std::string::npos && weight.consumers.size() == 1;
  std::string name = is_path ? path_of(node.name) : is_own ? weight.name.substr(0, suffix) : weight.name;
  // onnxruntime-genai's name for it.
  constexpr std::string_view kAttention = ".attn.";
  const size_t attention = name.find(kAttention);
  if (name.starts_with(kCheckpointNames.layer_prefix) && attention != std::string::npos)
    name.insert(attention + 1, "self_");
  return name.empty() ? std::string(node_label(graph, node)) : name;
}

Dim interleaved_heads_of(const Graph& graph, const Node& layer) {
  for (const NodeId id : graph.value(layer.output()).consumers) {
    const Node& reader = graph.node(id);
    if (reader.op == "RotaryEmbedding" && int_attribute(reader, "interleaved") != 0)
      return int_attribute(reader, "num_heads");
  }
  return 0;
}

std::optional<LinearModule> whole_module_at(const Graph& graph, const Node& node) {
  const bool is_in_blocks = is_one_of(node.op, {"com.microsoft.MatMulNBits", "com.microsoft.MatMulBnb4"});
  if (!is_in_blocks && !is_one_of(node.op, {"MatMul", "Gemm", kLinearOp})) return std::nullopt;
  if (node.attributes.get_int("transA", 0) != 0 || node.attributes.get_float("alpha", 1) != 1) return std::nullopt;
  const ValueId weight = weight_behind(graph, node.inputs[1]);
  const Shape& shape = type_of(graph, node.inputs[1]).shape;
  if (weight == kNoId || (!is_in_blocks && shape.rank() != 2) || node.name.contains(".lora_")) return std::nullopt;

  LinearModule module = {.name = name_of(graph, node, graph.value(weight))};
  if (is_in_blocks) {
    module.inputs = int_attribute(node, "K");
    module.outputs = int_attribute(node, "N");
    return module;
  }
  module.has_row_per_output = is_layer(node) || node.attributes.get_int("transB", 0) != 0;
  module.outputs = shape[module.has_row_per_output ? 0 : 1];
  module.inputs = shape[module.has_row_per_output ? 1 : 0];
  if (const kernels::GgmlType* type = ggml_type_of(node.attributes)) {
    module.inputs = module.inputs / static_cast<Dim>(type->block_bytes) * static_cast<Dim>(type->block_size());
  }
  if (is_layer(node)) module.interleaved_heads = interleaved_heads_of(graph, node);
  return module;
}

// That which reads the product, perhaps after its bias, or null.
const Node* attention_after(const Graph& graph, const Node& product) {
  for (const NodeId id : graph.value(product.output()).consumers) {
    const Node& reader = graph.node(id);
    if (reader.op == "com.microsoft.GroupQueryAttention") return &reader;
    if (reader.op == "Add") return attention_after(graph, reader);
  }
  return nullptr;
}

bool multiply_floats(Match& m) {
  if (m.graph.producer(m["sa"]) != &m.node("a") || m.shape("b").rank() != 2) return false;
  Node dequantize = {.op = "DequantizeLinear", .inputs = {m["b"], m["sb"], m["zb"]}, .outputs = {m.graph.add_value()}};
  const ValueId weights = dequantize.output();
  infer_node(m.graph, m.graph.add_node(std::move(dequantize)));
  return m.replace("MatMul", {m["x"], weights});
}

constexpr Fusion kFusions[] = {
    {"Mul(Cast(MatMulInteger(a=DynamicQuantizeLinear!(x), #b, _, #zb?)), Mul!(sa, #sb))", multiply_floats},
};

}  // namespace

std::vector<LinearModule> linear_modules_at(const Graph& graph, const Node& node) {
  const std::optional<LinearModule> whole = whole_module_at(graph, node);
  if (!whole) return {};
  // onnxruntime-genai packs what PyTorch has as three layers.
  constexpr std::string_view kPacked = "qkv_proj";
  const Node* attention = node.name.contains("/attn/qkv_proj/") ? attention_after(graph, node) : nullptr;
  if (attention == nullptr || !whole->name.ends_with(kPacked)) return {*whole};
  const Dim heads = int_attribute(*attention, "num_heads"), kv_heads = int_attribute(*attention, "kv_num_heads");
  if (heads < 1 || kv_heads < 1 || std::max(heads, kv_heads) > whole->outputs) return {*whole};
  const Dim head_size = whole->outputs / (heads + 2 * kv_heads);
  std::vector<LinearModule> parts;
  for (Dim before = 0; const char* name : {"q_proj", "k_proj", "v_proj"}) {
    LinearModule part = *whole;
    part.name.replace(part.name.size() - kPacked.size(), kPacked.size(), name);
    part.outputs = head_size * (parts.empty() ? heads : kv_heads);
    part.outputs_before = before;
    before += part.outputs;
    part.outputs_after = whole->outputs - before;
    parts.push_back(std::move(part));
  }
  return parts;
}

void stop_quantizing_activations(Graph& graph) { fuse(graph, kFusions); }

}  // namespace weft
