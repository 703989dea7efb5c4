#include "comparison.h"

#include <algorithm>
#include <unordered_map>

#include "ops/traits.h"

namespace weft::testing {
namespace {

constexpr size_t kMostSteps = 3000;

// Holds each value to the type that inference claimed for it, and ends a Loop that goes on and on.
class TypeChecker final : public Observer {
 public:
  void before(const Graph&, NodeId, std::span<const Value>) override {
    ++depth_;
    if (++steps_ > kMostSteps) fail(ErrorCode::kLimit, "too many steps");
  }

  void after(const Graph& graph, NodeId id, std::span<const Value> outputs) override {
    --depth_;
    if (guessed_a_shape(graph.node(id), outputs)) fail(ErrorCode::kLimit, "a shape is left to inference");
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ValueId output = graph.node(id).output(i);
      if (output == kNoId || holds(graph.value(output).type, outputs[i].type())) continue;
      fail(ErrorCode::kEngineFailed, "output {} is {}, but was inferred as {}", i, outputs[i].type(),
           graph.value(output).type);
    }
  }

 private:
  // ONNX gives no shape to the rows of a Loop that never ran, so where the body declares none it is what was inferred.
  static bool guessed_a_shape(const Node& node, std::span<const Value> outputs) {
    if (node.op != "Loop") return false;
    const std::vector<Port>& rows = node.attributes.find("body")->as_graph().outputs();
    for (size_t i = std::max<size_t>(node.inputs.size(), 2) - 2; i < outputs.size(); ++i) {
      if (outputs[i].type().shape.dim(0) == 0 && !rows[1 + i].declared.shape.is_static()) return true;
    }
    return false;
  }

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

  std::unordered_map<Dim, Dim> sizes_;
  size_t depth_ = 0;
  size_t steps_ = 0;
};

std::string disagreement(const Graph& graph, const Outcome& plain, const Outcome& optimized) {
  if (plain.is(ErrorCode::kEngineFailed)) return plain.error->message;
  if (optimized.is(ErrorCode::kEngineFailed)) return optimized.error->message;
  if (plain.gave_up() || optimized.gave_up()) return {};
  if (!plain.error && optimized.error) return "only the optimised graph fails: " + optimized.error->message;
  // In a larger graph, the node that would fail may rightly have become dead code.
  if (plain.error)
    return !optimized.error && graph.node_ids().size() == 1 ? "only the plain graph fails: " + plain.error->message
                                                            : "";
  if (has_draws(graph)) return {};
  std::string found;
  for (size_t i = 0; i < plain.outputs.size() && found.empty(); ++i)
    found = difference(optimized.outputs[i], plain.outputs[i], 1e-3);
  return found;
}

}  // namespace

// The two kinds of run fill fresh memory differently, so that an element which nothing writes shows.
Outcome outcome_of(const NodeCase& subject, bool optimize) {
  const ScarceMemory memory(kMostBytes, optimize ? 0x41 : 0x7f);
  try {
    return {
        run(load(subject.graph, {.optimize = optimize}), subject.feeds, {.observer = std::make_shared<TypeChecker>()})};
  } catch (const Error& error) {
    return {{}, error};
  }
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
  result.plain = outcome_of(presented(subject, nullptr, result.feeds), false);
  const Outcome optimized = outcome_of(presented(subject, &dice, result.feeds), true);
  result.fault = disagreement(subject.graph, result.plain, optimized);
  return result;
}

}  // namespace weft::testing
