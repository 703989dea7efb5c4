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

NodeCase half_with(Graph graph, std::vector<Value> feeds) {
  std::vector<Port> inputs = graph.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i].name = format("input{}", i);
  graph.set_inputs(std::move(inputs));
  return {std::move(graph), std::move(feeds)};
}

struct Gradients {
  Outcome outcome;
  NodeCase backward;  // The second half, as it was run.
};

Gradients gradients_of(const std::vector<Graph>& halves, const NodeCase& function, bool optimize, size_t allowance) {
  Outcome forward = outcome_of(half_with(halves[0], function.feeds), optimize, allowance);
  if (forward.error) return {std::move(forward)};
  const std::vector<Port>& results = function.graph.outputs();
  std::vector<Value> feeds(forward.outputs.begin() + std::ssize(results), forward.outputs.end());
  Dice dice(1);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_float(results[i].declared)) continue;
    const Tensor& result = forward.outputs[i].tensor();
    feeds.emplace_back(convert(dice.floats(result.shape()), result.dtype()));
  }
  NodeCase backward = half_with(halves[1], std::move(feeds));
  return {outcome_of(backward, optimize, allowance), std::move(backward)};
}

std::string type_fault(const NodeCase& function, std::span<const int64_t> sources, const Outcome& gradients) {
  for (size_t i = 0; i < sources.size(); ++i) {
    const ValueType wanted = function.feeds[static_cast<size_t>(sources[i])].type(), got = gradients.outputs[i].type();
    if (got != wanted) return format("the gradient of {} is {}", wanted, got);
  }
  return {};
}

std::string recomputation_fault(const NodeCase& function, const Gradients& kept, const Outcome& recomputed,
                                bool optimize) {
  if (recomputed.error) return "only the recomputation fails: " + recomputed.error->message;
  if (has_draws(function.graph)) return {};
  const std::string found =
      difference_beyond_rounding(recomputed.outputs, kept.outcome.outputs, kept.backward, optimize);
  return found.empty() ? found : "recomputed, " + found;
}

}  // namespace

Comparison compare_recomputed(const NodeCase& subject, Dice& dice) {
  Comparison result;
  NodeCase function = presented(subject, &dice, result.feeds);
  const Outcome plain = outcome_of(function, false);
  result.plain = plain;
  // In a larger graph, the node that would fail may rightly have become dead code.
  const bool must_fail = plain.is(ErrorCode::kOperatorFailed) && function.graph.node_ids().size() == 1;
  if (plain.error && !must_fail) return result;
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
    recomputing = derivative.build(is_automatic ? derivative.leanest_marks({}) : derivative.own_marks());
  } catch (const Error& error) {
    if (must_fail) return result;
    result.plain = {{}, error};
    if (!result.plain.gave_up() && !result.plain.is(ErrorCode::kUnsupported))
      result.fault = "it runs, but differentiation fails: " + error.message;
    return result;
  }
  const bool optimize = !dice.one_in(4);
  if (must_fail) {
    if (!outcome_of(half_with(keeping[0], function.feeds), optimize).error)
      result.fault = "only the function fails: " + plain.error->message;
    return result;
  }
  // A gradient may rightly need far more memory than its function, as Det's does.
  const Gradients kept = gradients_of(keeping, function, optimize, 1);
  result.plain = kept.outcome;
  if (kept.outcome.error) {
    if (!kept.outcome.gave_up()) result.fault = "only the derivative fails: " + kept.outcome.error->message;
    return result;
  }
  const Outcome recomputed = gradients_of(recomputing, function, optimize, kRewrittenAllowance).outcome;
  result.fault = type_fault(function, sources, kept.outcome);
  if (result.fault.empty()) result.fault = recomputation_fault(function, kept, recomputed, optimize);
  if (result.fault.empty()) result.fault = type_fault(function, sources, recomputed);
  return result;
}

}  // namespace weft::testing
