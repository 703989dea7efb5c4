// Frozen layers and causal attention. Their expansions would hold every weight as floats, and every score.
#include <algorithm>

#include "graph/algorithms.h"
#include "ops/attention/attention_gradient.h"
#include "ops/attention/inputs.h"
#include "ops/expr/builder_scope.h"
#include "ops/linear/layers.h"
#include "ops/nodes.h"
#include "train/rules/idioms.h"

namespace weft::train {
namespace {

using namespace group_query_inputs;

const Graph& current_graph() { return BuilderScope::current().graph; }

bool is_frozen_layer(const NodeContext& ctx) {
  return current_graph().value(ctx.node().inputs[kLayerWeights]).constant || ctx.attr("ggml_type") != nullptr;
}

void layer_vjp(Backward& g) {
  const char* opposite = g.is(kLinearOp) ? kTransposedLinearOp : kLinearOp;
  if (g.needs(0)) g.set(0, op_as_node(g, opposite, {g.dy(), g.input(kLayerWeights)}));
  if (g.needs(2)) g.set_summed(2, g.dy());
}

// It is made of constants, integers and flags alone, so it can have no gradient.
bool is_mask(const Graph& graph, ValueId id) {
  const auto may_vary = [&](ValueId value) {
    return value != kNoId && !graph.value(value).constant &&
           !is_in(type_of(graph, value).dtype, kIntegerTypes | types(DType::kBool));
  };
  if (!may_vary(id)) return true;
  if (graph.producer(id) == nullptr) return false;
  return std::ranges::all_of(producers_first(graph, {&graph.value(id).producer, 1}, may_vary), [&](NodeId maker) {
    const Node& node = graph.node(maker);
    return node.captures.empty() && std::ranges::none_of(node.inputs, [&](ValueId input) {
             return may_vary(input) && graph.producer(input) == nullptr;
           });
  });
}

bool attends_to_whole_texts(const NodeContext& ctx) {
  const Node& node = ctx.node();
  for (size_t i = 1; i < node.outputs.size(); ++i) {
    if (is_used(current_graph(), node.outputs[i])) return false;
  }
  const bool has_past = ctx.input(kPastKey) && ctx.input(kPastKey).dims().dim(2) != 0;
  const bool is_plain = !flag(ctx, "do_rotary") && !flag(ctx, "sliding_window_cache") &&
                        ctx.float_attr("softcap") == 0 && ctx.int_attr("smooth_softmax") != 1 && !ctx.input(kSinks) &&
                        !ctx.input(kQueryNorm) && !ctx.input(kKeyNorm);
  return is_plain && !has_past && flag(ctx, "causal") && ctx.input(kKey) && is_mask(current_graph(), node.input(kBias));
}

void attention_vjp(Backward& g) {
  const Var inputs[] = {g.input(kQuery), g.input(kKey), g.input(kValue), g.dy(), g.input(kLastKeys), g.input(kBias)};
  const Vars gradients = op_outputs(kAttentionGradientOp, inputs, 3,
                                    {{"num_heads", g.int_attr("num_heads")},
                                     {"kv_num_heads", g.int_attr("kv_num_heads")},
                                     {"scale", g.node().attributes.get_float("scale", 0)},
                                     {"local_window_size", g.int_attr("local_window_size")}});
  for (const Input input : {kQuery, kKey, kValue}) g.set(input, gradients[input]);
  for (const Input input : {kPastKey, kPastValue, kCos, kSin}) g.set_zero(input);
}

constexpr GradientRule kRules[] = {
    {"weftnn.Linear weftnn.TransposedLinear", layer_vjp, is_frozen_layer},
    {"com.microsoft.GroupQueryAttention", attention_vjp, attends_to_whole_texts},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
