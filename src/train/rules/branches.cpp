// Gradients through branches, and through calls with a rule of their own.
#include <algorithm>

#include "ops/expr/builder_scope.h"
#include "passes/rewrite/calls.h"
#include "passes/rewrite/rewrite.h"
#include "train/activity.h"
#include "train/gradient_rule.h"
#include "train/replay.h"
#include "train/subgraph_paths.h"

namespace weft::train {
namespace {

// Another If, whose branches replay the first one's. That hands over the numbers that it drew.
void if_vjp(Backward& g) {
  constexpr const char* kBranches[] = {"then_branch", "else_branch"};
  BuilderScope& scope = BuilderScope::current();
  const Node node = g.node();
  Node forward = node;
  std::vector<Paths> paths;
  std::vector<uint8_t> reached(operand_count(node));
  for (const char* name : kBranches) {
    paths.emplace_back(g, subgraph_of(node, name), 0).trim(subgraph_of(node, name));
    for (size_t i = 0; i < reached.size(); ++i) reached[i] |= paths.back().sources[i] != kNoId ? 1 : 0;
  }
  for (size_t i = 0; i < reached.size(); ++i) g.set_zero(i);
  const auto count = static_cast<size_t>(std::count(reached.begin(), reached.end(), 1));
  if (count == 0) return;

  Node backward{.op = "If", .inputs = node.inputs};
  for (size_t b = 0; b < 2; ++b) {
    const Graph& branch = subgraph_of(node, kBranches[b]);
    const Ids draws = replay_needs(branch, paths[b].sinks);
    Vars drawn;
    for (const ValueId draw : draws) {
      const ValueType& type = type_of(branch, draw);
      if (type.kind != ValueKind::kTensor || type.dtype == DType::kUnknown) g.refuse("a draw of unknown type");
      Graph& other = forward.attributes.find(kBranches[1 - b])->edit_graph();
      const size_t index = forward.outputs.size();
      insert_output(forward.attributes.find(kBranches[b])->edit_graph(), index, draw);
      insert_output(other, index, other.add_constant(Tensor::zeros(type.dtype, Shape::filled(type.shape.rank(), 1))));
      drawn.push_back(insert_output(forward, index));
    }
    if (!draws.empty()) g.replace_node(forward);

    Vars seeds;
    for (size_t i = 0; i < paths[b].sinks.size(); ++i) seeds.push_back(paths[b].sinks[i] != kNoId ? g.dy(i) : Var());
    backward.attributes.set(scope.subgraph(kBranches[b], {}, backward.captures, [&](std::span<const Var>) {
      Replay replay(branch);
      bind_captures(replay, scope, node, branch);
      for (size_t i = 0; i < draws.size(); ++i) replay.bind(draws[i], restored(drawn[i], branch, draws[i]));
      for (size_t i = 0; i < seeds.size(); ++i) {
        if (seeds[i]) seeds[i] = restored(seeds[i], branch, paths[b].sinks[i]);
      }
      const Vars gradients = replay.gradients(paths[b].sources, paths[b].sinks, seeds);
      Vars results;
      for (size_t i = 0; i < reached.size(); ++i) {
        if (reached[i] != 0) results.push_back(gradients[i] ? gradients[i] : zeros_like(scope.var(node.use(i))));
      }
      return results;
    }));
  }
  const Vars results = scope.add(std::move(backward), count);
  for (size_t i = 0, next = 0; i < reached.size(); ++i) {
    if (reached[i] != 0) g.set(i, results[next++]);
  }
}

// The call's inputs are the arguments, then what the function closes over, then what its rule does. The rule takes the
// arguments, the results, their gradients and its own share of the rest, and returns a gradient for each argument.
void call_vjp(Backward& g) {
  const Node node = g.node();
  const Graph& rule = subgraph_of(node, "vjp");
  const Graph& body = subgraph_of(node, "body");
  const size_t inputs = node.inputs.size(), outputs = node.outputs.size(), arguments = rule.outputs().size();
  const size_t count = rule.inputs().size();
  // Tracing ends with an empty rule.
  if (count == 0) g.refuse("more than three derivatives of a rule that calls its own function");
  if (count < arguments + 2 * outputs || count > inputs + 2 * outputs) g.refuse("a rule of another form");
  Vars given;
  for (size_t i = 0; i < arguments; ++i) given.push_back(g.input(i));
  for (size_t i = 0; i < 2 * outputs; ++i) given.push_back(i < outputs ? g.output(i) : g.dy(i - outputs));
  while (given.size() < count) given.push_back(g.input(inputs + given.size() - count));
  Replay replay(rule);
  bind_captures(replay, BuilderScope::current(), node, rule);
  for (size_t i = 0; i < count; ++i) replay.bind(rule.inputs()[i].value, given[i]);
  Ids wanted;
  for (const Port& port : rule.outputs()) wanted.push_back(port.value);
  const Vars gradients = replay.compute(wanted);
  const Ids in_body = Paths(g, body, 0).operands;
  for (size_t i = 0; i < in_body.size(); ++i) {
    if (i < gradients.size()) {
      g.set(i, gradients[i]);
    } else if (g.needs(i) && is_used(body, in_body[i])) {
      g.refuse("a value that a function with a custom rule closes over: pass it as an argument");
    }
    g.set_zero(i);
  }
}

constexpr GradientRule kRules[] = {
    {"If", if_vjp},
    {kCallOp.data(), call_vjp},
    {.ops = kStopGradientOp.data(), .zero = "it is there to stop gradients"},
};
const RuleRegistration kRegistered(kRules);

}  // namespace
}  // namespace weft::train
