#include "gpu/fusions.h"
#include "ops/attention/inputs.h"
#include "passes/rewrite/pattern.h"

namespace weft::gpu {
namespace {

using namespace group_query_inputs;

bool absorb_residual(Match& m) {
  Graph& graph = m.graph;
  const Node norm = m.root(), add = m.node("sum");
  const Shape& shape = m.shape("sum");
  const bool is_last_axis =
      shape.rank() > 0 && resolve_axis(int_attribute(norm, "axis"), shape.rank()) + 1 == shape.rank();
  if (!is_last_axis || norm.outputs.size() > 1 || !shapes_equal(m.shape("scale"), {shape.dim(-1)})) return false;
  if (m.type("sum").dtype != DType::kFloat32 || m.type("scale").dtype != DType::kFloat32 || graph.value(m["sum"]).kept)
    return false;
  if (!shapes_equal(m.shape("a"), shape) || !shapes_equal(m.shape("b"), shape)) return false;
  graph.remove_node(graph.value(m["sum"]).producer);
  graph.replace_node(m.root_id(), {.op = "com.microsoft.SkipSimplifiedLayerNormalization",
                                   .name = norm.name,
                                   .inputs = {add.inputs[0], add.inputs[1], norm.inputs[1]},
                                   .outputs = {norm.outputs[0], kNoId, kNoId, add.outputs[0]},
                                   .attributes = Attributes().set_float("epsilon", float_attribute(norm, "epsilon"))});
  graph.set_unfeedable(add.outputs[0]);
  return true;
}

bool absorb_rotations(Match& m) {
  const Node &attention = m.root(), &of_queries = m.node("queries"), &of_keys = m.node("keys");
  const Dim size = m.shape("q").dim(-1), heads = int_attribute(attention, "num_heads");
  const int64_t interleaved = int_attribute(of_queries, "interleaved"),
                rotated = int_attribute(of_queries, "rotary_embedding_dim");
  if (int_attribute(attention, "do_rotary") != 0 || attention.input(kQueryNorm) != kNoId || heads < 1 ||
      !is_known(size))
    return false;
  if (int_attribute(of_queries, "num_heads") != heads ||
      int_attribute(of_keys, "num_heads") != int_attribute(attention, "kv_num_heads"))
    return false;
  if (int_attribute(of_keys, "interleaved") != interleaved || int_attribute(of_keys, "rotary_embedding_dim") != rotated)
    return false;
  if (mul_dims(m.shape("cos").dim(-1), 2) != (rotated != 0 ? rotated : size / heads)) return false;
  std::vector<ValueId> inputs = attention.inputs;
  inputs.resize(std::max<size_t>(inputs.size(), kSin + 1), kNoId);
  inputs[kQuery] = m["q"];
  inputs[kKey] = m["k"];
  inputs[kCos] = m["cos"];
  inputs[kSin] = m["sin"];
  Attributes attributes = attention.attributes;
  attributes.set_int("do_rotary", 1).set_int("rotary_by_token", 1).set_int("rotary_interleaved", interleaved);
  return m.replace(attention.op, inputs, attributes);
}

constexpr Fusion kFusions[] = {
    {"RMSNormalization/SimplifiedLayerNormalization(sum=Add!(a, b), #scale)", absorb_residual},
    {"com.microsoft.GroupQueryAttention(queries=RotaryEmbedding(q, cos, sin), keys=RotaryEmbedding(k, cos, sin), ...)",
     absorb_rotations},
};

}  // namespace

void fuse_decoder_steps(Graph& graph) { fuse(graph, kFusions); }

}  // namespace weft::gpu
