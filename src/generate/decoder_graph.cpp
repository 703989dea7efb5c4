#include "generate/decoder_graph.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "graph/algorithms.h"
#include "ops/text/sampler.h"
#include "ops/traits.h"
#include "passes/passes.h"
#include "passes/rewrite/rewrite.h"

namespace weft::generate {
namespace {

constexpr std::string_view kPastPrefix = "past_key_values.";
constexpr std::string_view kGroupQuery = "com.microsoft.GroupQueryAttention";
constexpr size_t kRank = 3;  // [batch, tokens, features]
constexpr size_t kCacheRows = 2;

Port& port_named(std::vector<Port>& ports, const std::string& name) {
  return *std::ranges::find(ports, name, &Port::name);
}

void adapt_caches(Graph& graph, std::span<const CachePorts> caches, DType cache_type) {
  std::vector<Port> inputs = graph.inputs(), outputs = graph.outputs();
  for (const CachePorts& cache : caches) {
    Port& past = port_named(inputs, cache.past);
    Port& present = port_named(outputs, cache.present);
    const Node* writer = graph.producer(present.value);
    const bool is_group_query = writer != nullptr && writer->op == kGroupQuery;
    if (is_group_query && past.declared.shape.rank() > kCacheRows) {
      Attributes& attributes = graph.edit_attributes(graph.value(present.value).producer);
      attributes.erase("sliding_window_cache");
      attributes.set_int("independent_rows", 1);
      past.declared.shape[kCacheRows] = kUnknownDim;
    }
    if (cache_type == DType::kUnknown || cache_type == past.declared.dtype) continue;
    if (!is_group_query) {
      fail(ErrorCode::kUnsupported,
           "the model's KV cache is {}: only one with GroupQueryAttention can take another type", past.declared.dtype);
    }
    past.declared.dtype = present.declared.dtype = cache_type;
  }
  graph.set_inputs(std::move(inputs));
  graph.set_outputs(std::move(outputs));
}

// The nodes at the end of a decoder that treat each token alone, and serve only the logits.
class TokenwiseTail {
 public:
  TokenwiseTail(Graph& graph, ValueId logits) : graph_(graph), logits_(logits), is_member_(graph.node_limit()) {
    const std::vector<NodeId> order = topological_order(graph);
    for (size_t i = order.size(); i-- > 0;) {
      const Node& node = graph.node(order[i]);
      if (!is_tokenwise(node) || !serves_only_tail(node)) continue;
      is_member_[order[i]] = true;
      members_.push_back(order[i]);
    }
  }

  // Cuts the earlier tokens off whatever enters the tail.
  void drop_earlier_tokens() {
    if (members_.empty()) return;
    std::vector<Port> inputs = graph_.inputs();
    const ValueId first = graph_.add_value(kFirstLogitInput);
    inputs.push_back({.value = first, .name = kFirstLogitInput, .declared = ValueType::tensor(DType::kInt64, {1})});
    graph_.set_inputs(std::move(inputs));
    const ValueId end = add_ints(graph_, std::array{INT64_MAX}), axis = add_ints(graph_, std::array{int64_t{1}});
    std::unordered_map<ValueId, ValueId> cut;
    for (const NodeId id : members_) {
      const Node node = graph_.node(id);
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (!has_tokens(node, i)) continue;
        const NodeId producer = graph_.value(node.inputs[i]).producer;
        if (producer != kNoId && is_member_[producer]) continue;
        const auto [entry, is_new] = cut.try_emplace(node.inputs[i]);
        if (is_new) entry->second = graph_.emit("Slice", {node.inputs[i], first, end, axis});
        graph_.set_input(id, i, entry->second);
      }
    }
  }

 private:
  const Shape& shape_of(ValueId id) const { return type_of(graph_, id).shape; }

  static bool is_product(const Node& node) {
    const Work work = require_op(node.op).work;
    return work == Work::kMatrixProduct || work == Work::kPackedMatrixProduct;
  }

  bool has_tokens(const Node& node, size_t input) const {
    return shape_of(node.inputs[input]).rank() == kRank && (input == 0 || !is_product(node));
  }

  bool is_tokenwise(const Node& node) const {
    const bool is_norm =
        is_one_of(node.op, {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization",
                            "com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"});
    const int64_t axis = node.attributes.get_int("axis", -1);
    if (is_norm ? axis != -1 && axis != kRank - 1 : !has_trait(node, kElementwise) && !is_product(node)) return false;
    if (shape_of(node.output()).rank() != kRank || (is_product(node) && !has_tokens(node, 0))) return false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoId || has_tokens(node, i)) continue;
      const Shape& shape = shape_of(node.inputs[i]);
      const bool is_weight = is_product(node) && (graph_.constant(node.inputs[i]) != nullptr || shape.rank() == 2);
      if (!is_weight && (!shape.has_rank() || shape.rank() > 1)) return false;
    }
    return true;
  }

  bool serves_only_tail(const Node& node) const {
    for (const ValueId output : node.outputs) {
      if (output == kNoId) continue;
      if (output != logits_ && graph_.is_exposed(output)) return false;
      for (const NodeId id : graph_.value(output).consumers) {
        const Node& reader = graph_.node(id);
        if (!is_member_[id]) return false;
        for (size_t i = 0; i < reader.inputs.size(); ++i) {
          if (reader.inputs[i] == output && !has_tokens(reader, i)) return false;
        }
      }
    }
    return true;
  }

  Graph& graph_;
  ValueId logits_;
  std::vector<bool> is_member_;
  std::vector<NodeId> members_;
};

Port add_sampling(Graph& graph, ValueId logits) {
  std::vector<Port> inputs = graph.inputs();
  std::vector<ValueId> operands = {logits};
  for (const char* name : kSamplerInputs) {
    operands.push_back(graph.add_value(name));
    inputs.push_back({.value = operands.back(), .name = name});
  }
  graph.set_inputs(std::move(inputs));
  const ValueId token = graph.add_value(kNextTokenOutput);
  graph.add_node({.op = kSampleOp, .inputs = operands, .outputs = {token}});
  return {.value = token, .name = kNextTokenOutput};
}

}  // namespace

std::vector<CachePorts> find_caches(const Graph& graph) {
  const auto require = [](const std::vector<Port>& ports, const std::string& name, const char* role) {
    if (std::ranges::contains(ports, name, &Port::name)) return;
    fail(ErrorCode::kUnsupported, "the model is not a decoder that generates text: it has no {} \"{}\"", role, name);
  };
  require(graph.inputs(), "input_ids", "input");
  require(graph.outputs(), "logits", "output");
  std::vector<CachePorts> caches;
  for (const Port& port : graph.inputs()) {
    if (!port.name.starts_with(kPastPrefix)) continue;
    caches.push_back({port.name, "present." + port.name.substr(kPastPrefix.size())});
    require(graph.outputs(), caches.back().present, "output");
  }
  if (caches.empty()) {
    fail(ErrorCode::kUnsupported, "the model has no KV cache, since no input is named {}*: export it with its past",
         kPastPrefix);
  }
  return caches;
}

void adapt_decoder(Graph& graph, DType cache_type) {
  require_supported(graph);
  adapt_caches(graph, find_caches(graph), cache_type);
  infer_types(graph);
  std::vector<Port> outputs = graph.outputs();
  Port& logits = port_named(outputs, "logits");
  TokenwiseTail(graph, logits.value).drop_earlier_tokens();
  logits.declared.shape = Shape::unknown_rank();
  outputs.push_back(add_sampling(graph, logits.value));
  graph.set_outputs(std::move(outputs));
}

}  // namespace weft::generate
