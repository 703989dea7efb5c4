#include "gradients.h"

#include <algorithm>

#include "core/convert.h"
#include "graph/algorithms.h"
#include "passes/passes.h"
#include "train/differentiate.h"

namespace weft::testing {
namespace {

bool is_float(const ValueType& type) { return type.kind == ValueKind::kTensor && is_in(type.dtype, kFloatTypes); }

// As a trace would leave it: each float output declared as inferred, and some runs of nodes inside checkpoints.
Graph as_traced(Graph graph, Dice& dice) {
  infer_types(graph);
  std::vector<Port> outputs = graph.outputs();
  for (Port& port : outputs) {
    const ValueType& type = graph.value(port.value).type;
    port.declared = is_float(type) ? type : ValueType();
  }
  graph.set_outputs(std::move(outputs));
  int32_t block = 1;
  for (const NodeId id : topological_order(graph)) {
    Node node = graph.node(id);
    block += dice.one_in(6) ? 1 : 0;
    node.block = block % 3 == 0 ? 0 : block;
    graph.replace_node(id, std::move(node));
  }
  return graph;
}

Outcome run_half(Graph graph, std::vector<Value> feeds, bool optimize) {
  std::vector<Port> inputs = graph.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i].name = format("input{}", i);
  graph.set_inputs(std::move(inputs));
  return outcome_of({std::move(graph), std::move(feeds)}, optimize);
}

Outcome gradients_of(const std::vector<Graph>& halves, const NodeCase& function, bool optimize) {
  Outcome forward = run_half(halves[0], function.feeds, optimize);
  if (forward.error) return forward;
  const std::vector<Port>& results = function.graph.outputs();
  std::vector<Value> feeds(forward.outputs.begin() + std::ssize(results), forward.outputs.end());
  Dice dice(1);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_float(results[i].declared)) continue;
    const Tensor& result = forward.outputs[i].tensor();
    feeds.emplace_back(convert(dice.floats(result.shape()), result.dtype()));
  }
  return run_half(halves[1], std::move(feeds), optimize);
}

// Optimised, a 16-bit value is rounded if it is kept, but not if it is recomputed.
bool has_halves(const Graph& function) {
  bool found = false;
  for_each_graph(function, [&](const Graph& graph) {
    for (ValueId id = 0; id < graph.value_limit(); ++id)
      found |= graph.has_value(id) && is_in(graph.value(id).type.dtype, kHalfTypes);
  });
  return found;
}

// The gradient of a convolution may refuse an image whose symbolic size turns out to be 0.
bool is_empty_image(const NodeCase& function, const Outcome& outcome) {
  return outcome.is(ErrorCode::kOperatorFailed) && outcome.error->message.contains("Conv)") &&
         std::ranges::any_of(function.feeds,
                             [](const Value& feed) { return feed.type().shape.slice(2).product() == 0; });
}

std::string disagreement(const NodeCase& function, std::span<const int64_t> sources, const Outcome& kept,
                         const Outcome& recomputed) {
  if (kept.gave_up() || recomputed.gave_up() || is_empty_image(function, kept)) return {};
  if (kept.error) return "only the derivative fails: " + kept.error->message;
  if (recomputed.error) return "only the recomputation fails: " + recomputed.error->message;
  for (size_t i = 0; i < sources.size(); ++i) {
    const ValueType wanted = function.feeds[static_cast<size_t>(sources[i])].type();
    for (const ValueType& got : {kept.outputs[i].type(), recomputed.outputs[i].type()}) {
      if (got != wanted) return format("the gradient of {} is {}", wanted, got);
    }
    const std::string found = difference(recomputed.outputs[i], kept.outputs[i], 1e-3);
    if (!found.empty() && !has_draws(function.graph)) return "recomputed, " + found;
  }
  return {};
}

}  // namespace

Comparison compare_recomputed(const NodeCase& subject, Dice& dice) {
  Comparison result;
  NodeCase function = presented(subject, &dice, result.feeds);
  result.plain = outcome_of(function, false);
  if (result.plain.error) return result;
  std::vector<int64_t> sources;
  for (size_t i = 0; i < function.feeds.size(); ++i) {
    if (is_float(function.graph.inputs()[i].declared) && (i == 0 || !dice.one_in(4)))
      sources.push_back(static_cast<int64_t>(i));
  }
  const bool is_automatic = dice.one_in(2);
  std::vector<Graph> keeping, recomputing;
  try {
    const ScarceMemory memory(kMostBytes, 0x41);
    function.graph = as_traced(std::move(function.graph), dice);
    const train::Derivative derivative(function.graph, sources, train::GradientForm::kPullback, is_automatic);
    keeping = derivative.build({});
    recomputing = derivative.build(is_automatic ? derivative.leanest_marks() : derivative.own_marks());
  } catch (const Error& error) {
    result.plain = {{}, error};
    if (!result.plain.gave_up() && !result.plain.is(ErrorCode::kUnsupported))
      result.fault = "it runs, but differentiation fails: " + error.message;
    return result;
  }
  const bool optimize = !dice.one_in(4) && !has_halves(function.graph);
  result.plain = gradients_of(keeping, function, optimize);
  result.fault = disagreement(function, sources, result.plain, gradients_of(recomputing, function, optimize));
  return result;
}

}  // namespace weft::testing
