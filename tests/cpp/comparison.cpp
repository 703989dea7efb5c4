#include "comparison.h"

#include <algorithm>
#include <unordered_map>

#include "core/convert.h"
#include "graph/algorithms.h"
#include "ops/traits.h"

namespace weft::testing {
namespace {

constexpr size_t kMostSteps = 3000;
constexpr size_t kNudgedRuns = 8;

// Holds each value to the type that inference claimed for it, and ends a Loop that goes on and on.
class TypeChecker final : public Observer {
 public:
  explicit TypeChecker(size_t most_steps) : most_steps_(most_steps) {}

  void before(const Graph&, NodeId, std::span<const Value>) override {
    ++depth_;
    if (++steps_ > most_steps_) fail(ErrorCode::kLimit, "too many steps");
  }

  void after(const Graph& graph, NodeId id, std::span<const Value> outputs) override {
    --depth_;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ValueId output = graph.node(id).output(i);
      if (output == kNoId || holds(graph.value(output).type, outputs[i].type())) continue;
      fail(ErrorCode::kEngineFailed, "output {} is {}, but was inferred as {}", i, outputs[i].type(),
           graph.value(output).type);
    }
  }

 private:
  bool holds(const ValueType& claimed, const ValueType& actual) {
    if (claimed.kind == ValueKind::kNone || actual.kind == ValueKind::kNone)
      return claimed.kind == actual.kind || claimed.kind == ValueKind::kNone || claimed.optional;
    if (claimed.kind != actual.kind || shapes_conflict(claimed.shape, actual.shape)) return false;
    if (claimed.kind != ValueKind::kTensor) return true;
    for (size_t axis = 0; depth_ == 0 && axis < claimed.shape.rank(); ++axis) {
      const Dim size = actual.shape[axis];
      if (is_symbol(claimed.shape[axis]) && sizes_.try_emplace(claimed.shape[axis], size).first->second != size)
        return false;
    }
    return claimed.dtype == DType::kUnknown || claimed.dtype == actual.dtype;
  }

  size_t most_steps_;
  std::unordered_map<Dim, Dim> sizes_;
  size_t depth_ = 0;
  size_t steps_ = 0;
};

// The rows of a Loop of no steps take from inference the sizes that its body does not declare, so they depend on what
// the model says of its inputs.
bool has_undeclared_rows(const Graph& root) {
  bool found = false;
  for_each_graph(root, [&](const Graph& graph) {
    for (const NodeId id : graph.node_ids()) {
      const Attribute* body = graph.node(id).attributes.find("body");
      if (graph.node(id).op != "Loop" || body == nullptr || body->kind() != AttributeKind::kGraph) continue;
      const std::vector<Port>& outputs = body->as_graph().outputs();
      for (size_t i = std::max<size_t>(graph.node(id).inputs.size(), 2) - 1; i < outputs.size(); ++i)
        found |= outputs[i].declared.dtype == DType::kUnknown || !outputs[i].declared.shape.is_static();
    }
  });
  return found;
}

// Each float moves by a little more than the engine may round it. For float32 that is the 16 bits to which a product
// by quantised weights rounds its other operand.
Tensor nudged(const Tensor& tensor, Dice& dice) {
  const DType dtype = tensor.dtype();
  if (!is_in(dtype, kFloatTypes)) return tensor;
  const double step = dtype == DType::kBfloat16  ? 0x1p-6
                      : dtype == DType::kFloat16 ? 0x1p-9
                      : dtype == DType::kFloat32 ? 0x1p-14
                                                 : 0x1p-48;
  Tensor reals = convert(tensor, DType::kFloat64).clone();
  for (double& real : reals.span<double>()) real *= 1 + step * (2 * dice.uniform() - 1);
  return convert(reals, dtype);
}

NodeCase nudged(NodeCase subject, Dice& dice) {
  for (Value& feed : subject.feeds) {
    if (feed.kind() == ValueKind::kTensor) feed = nudged(feed.tensor(), dice);
  }
  edit_each_graph(subject.graph, [&](Graph& graph) {
    for (ValueId id = 0; id < graph.value_limit(); ++id) {
      const Tensor* constant = graph.has_value(id) ? graph.constant(id) : nullptr;
      if (constant != nullptr) graph.set_constant(id, std::make_shared<Constant>(nudged(*constant, dice)));
    }
  });
  return subject;
}

std::string disagreement(const NodeCase& subject, const Outcome& plain, const Outcome& optimized) {
  if (plain.is(ErrorCode::kEngineFailed)) return plain.error->message;
  if (optimized.is(ErrorCode::kEngineFailed)) return optimized.error->message;
  if (plain.gave_up()) return {};
  if (!plain.error && optimized.error) return "only the optimised graph fails: " + optimized.error->message;
  // In a larger graph, the node that would fail may rightly have become dead code.
  if (plain.error) {
    const bool must_fail = subject.graph.node_ids().size() == 1;
    return must_fail && !optimized.error ? "only the plain graph fails: " + plain.error->message : "";
  }
  if (has_draws(subject.graph)) return {};
  return difference_beyond_rounding(optimized.outputs, plain.outputs, subject, false);
}

}  // namespace

// The two kinds of run fill fresh memory differently, so that an element which nothing writes shows.
Outcome outcome_of(const NodeCase& subject, bool optimize, size_t allowance) {
  const ScarceMemory memory(allowance * kMostBytes, optimize ? 0x41 : 0x7f);
  try {
    const auto checker = std::make_shared<TypeChecker>(allowance * kMostSteps);
    return {run(load(subject.graph, {.optimize = optimize}), subject.feeds, {.observer = checker})};
  } catch (const Error& error) {
    return {{}, error};
  }
}

std::string difference_beyond_rounding(std::span<const Value> actual, std::span<const Value> expected,
                                       const NodeCase& source, bool optimize) {
  std::vector<std::vector<Value>> nearby(expected.size());
  const auto first_difference = [&] {
    std::string found;
    for (size_t i = 0; i < expected.size() && found.empty(); ++i)
      found = difference(actual[i], expected[i], 1e-3, nearby[i]);
    return found;
  };
  if (first_difference().empty()) return {};
  Dice dice(1);
  for (size_t i = 0; i < kNudgedRuns; ++i) {
    const Outcome outcome = outcome_of(nudged(source, dice), optimize);
    for (size_t k = 0; k < outcome.outputs.size(); ++k) nearby[k].push_back(outcome.outputs[k]);
  }
  return first_difference();
}

NodeCase presented(NodeCase subject, Dice* dice, std::string& log) {
  std::vector<Port> ports;
  std::vector<Value> feeds;
  const size_t manner = dice != nullptr ? dice->below(8) : 0;
  for (size_t i = 0; i < subject.graph.inputs().size(); ++i) {
    Port port = subject.graph.inputs()[i];
    if (i < subject.feeds.size() && subject.feeds[i].kind() == ValueKind::kTensor && !port.declared.optional) {
      if (manner == 1 || (manner > 1 && dice->below(4) < (i == 0 ? 1 : 3))) {
        subject.graph.set_constant(port.value, std::make_shared<Constant>(subject.feeds[i].tensor().clone()));
        log += format(" const {}", subject.feeds[i].type());
        continue;
      }
      port.declared = subject.feeds[i].type();
      for (Dim& dim : port.declared.shape) dim = manner >= 5 && dice->one_in(2) ? kUnknownDim : dim;
      if (dice == nullptr || dice->one_in(8)) port.declared.shape = Shape::unknown_rank();
      if (dice != nullptr) log += format(" {} as {}", subject.feeds[i].type(), port.declared.shape);
    }
    ports.push_back(port);
    if (i < subject.feeds.size()) feeds.push_back(subject.feeds[i]);
  }
  subject.graph.set_inputs(std::move(ports));
  subject.feeds = std::move(feeds);
  return subject;
}

bool has_draws(const Graph& graph) {
  return std::ranges::any_of(graph.node_ids(), [&](NodeId id) { return is_random(graph.node(id)); });
}

Comparison compare_optimized(const NodeCase& subject, Dice& dice) {
  Comparison result;
  const NodeCase told = presented(subject, &dice, result.feeds);
  const NodeCase plain = has_undeclared_rows(subject.graph) ? told : presented(subject, nullptr, result.feeds);
  result.plain = outcome_of(plain, false);
  result.fault =
      disagreement(plain, result.plain, outcome_of(told, true, result.plain.error ? 1 : kRewrittenAllowance));
  return result;
}

}  // namespace weft::testing
