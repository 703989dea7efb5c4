// Operators compute float16 in float32, and would each convert on the way in and out. This converts once at the edge
// of each connected region instead, which also lets the float32 fusions apply.
#include <unordered_map>

#include "graph/algorithms.h"
#include "ops/invoke.h"
#include "passes/graph_passes.h"
#include "passes/rewrite.h"

namespace weft {
namespace {

constexpr DType kHalf = DType::kFloat16;
constexpr DType kWide = DType::kFloat32;
constexpr size_t kSmallCount = 4096;

// These join a region only if their inputs are already in it. A lookup in a table of weights stays in float16.
constexpr const char* kMovers =
    "Reshape/Flatten/Squeeze/Unsqueeze/Transpose/Slice/Split/Concat/Gather/Expand/Tile/Pad/Where/weft.LeadingSizes";
// A rounding error in the input can change the result by a whole step, so they get the input that the model specifies.
constexpr const char* kStepFunctions = "Floor/Ceil/Round/Sign/Mod/Range/TopK/Hardmax";

// Lets the portable graph give up a weight that has a float32 twin.
class Narrowed : public Constant::Source {
 public:
  explicit Narrowed(std::shared_ptr<Constant> wide) : wide_(std::move(wide)) {}
  Tensor restore() const override { return convert_fast(wide_->tensor(), kHalf); }

 private:
  std::shared_ptr<Constant> wide_;
};

struct Twins {
  std::shared_ptr<Constant> half, wide;
};
using TwinTable = std::unordered_map<const void*, Twins>;

class Widener {
 public:
  Widener(Graph& graph, TwinTable& twins) : graph_(graph), twins_(twins), wide_(graph.value_limit(), kNoId) {}

  void run() {
    bool changed = false;
    for (const NodeId id : topological_order(graph_)) {
      const Node& node = graph_.node(id);
      if (node.op == "Cast" && is_wide(node.input(0)) && type_of(graph_, node.output()).dtype == kWide) {
        graph_.set_input(id, 0, wide_[node.input(0)]);
      } else if (belongs(node)) {
        widen(id);
        changed = true;
      }
    }
    if (!changed) return;
    remove_no_ops(graph_);
    remove_dead_code(graph_);
  }

 private:
  bool is_half(ValueId id) const {
    const ValueType& type = type_of(graph_, id);
    return type.dtype == kHalf && type.kind == ValueKind::kTensor && !type.optional;
  }

  bool is_wide(ValueId id) const { return is_half(id) && wide_[id] != kNoId; }

  bool belongs(const Node& node) const {
    if (!is_half(node.output()) || node.op == "Cast" || has_trait(node, kRandom) || has_subgraphs(node)) return false;
    const bool moves = is_one_of(node.op, kMovers);
    if (!moves && (widened(require_op(node.op), kHalf) == kHalf || is_one_of(node.op, kStepFunctions))) return false;

    std::vector<Operand> inputs = operands_of(graph_, node);
    bool reads_computed_value = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Operand& input = inputs[i];
      if (input.present && input.type.dtype == DType::kUnknown) return false;
      if (!is_half(node.inputs[i])) continue;
      const bool is_small_constant = input.tensor != nullptr && input.tensor->count() <= kSmallCount;
      if (moves && !is_small_constant && (input.tensor != nullptr || !is_wide(node.inputs[i]))) return false;
      reads_computed_value |= input.tensor == nullptr;
      input.type.dtype = kWide;
      input.tensor = nullptr;
    }
    return reads_computed_value && outputs_follow(node, inputs);
  }

  // Whether exactly the float16 outputs become float32. An attribute may fix an output's type instead.
  bool outputs_follow(const Node& node, std::span<const Operand> inputs) const {
    std::vector<ValueType> outputs(node.outputs.size());
    try {
      infer_op(require_op(node.op), node.attributes, inputs, outputs);
    } catch (const Error&) {
      return false;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ValueId output = node.outputs[i];
      if (output != kNoId && outputs[i].dtype != (is_half(output) ? kWide : type_of(graph_, output).dtype))
        return false;
    }
    return true;
  }

  ValueId add_wide_value(ValueId half) {
    return graph_.add_value({}, ValueType::tensor(kWide, type_of(graph_, half).shape));
  }

  void add_cast(ValueId from, ValueId to) {
    Node cast;
    cast.op = "Cast";
    cast.inputs.push_back(from);
    cast.outputs.push_back(to);
    cast.attributes.set_int("to", static_cast<int64_t>(type_of(graph_, to).dtype));
    graph_.add_node(std::move(cast));
  }

  ValueId wide_input(ValueId half) {
    ValueId& wide = wide_[half];
    if (wide != kNoId) return wide;
    if (const Tensor* tensor = graph_.constant(half)) {
      const std::shared_ptr<Constant>& constant = graph_.value(half).constant;
      Twins& twins = twins_[constant.get()];
      if (!twins.half) twins = {constant, std::make_shared<Constant>(convert_fast(*tensor, kWide))};
      graph_.set_unfeedable(half);
      wide = graph_.add_constant(twins.wide);
    } else {
      wide = add_wide_value(half);
      add_cast(half, wide);
    }
    return wide;
  }

  // Each float16 output lives on behind a Cast, which is dead code unless something outside the region reads it.
  void widen(NodeId id) {
    Node node = graph_.node(id);
    node.name = node_label(graph_, graph_.node(id));
    const std::vector<ValueId> outputs = node.outputs;
    for (ValueId& input : node.inputs) {
      if (is_half(input)) input = wide_input(input);
    }
    for (ValueId& output : node.outputs) {
      if (is_half(output)) output = add_wide_value(output);
    }
    graph_.replace_node(id, std::move(node));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!is_half(outputs[i])) continue;
      const ValueId wide = graph_.node(id).outputs[i];
      add_cast(wide, outputs[i]);
      if (graph_.value(outputs[i]).kept) continue;
      graph_.set_unfeedable(outputs[i]);
      wide_[outputs[i]] = wide;
    }
  }

  Graph& graph_;
  TwinTable& twins_;
  std::vector<ValueId> wide_;  // For each float16 value, its float32 form if there is one yet.
};

}  // namespace

void widen_half_regions(Graph& graph) {
  TwinTable twins;
  edit_each_graph(graph, [&](Graph& current) { Widener(current, twins).run(); });
  for_each_graph(graph, [&](const Graph& current) {
    for (ValueId id = 0; id < current.value_limit(); ++id) {
      if (current.has_value(id)) twins.erase(current.value(id).constant.get());
    }
  });
  for (const auto& [key, pair] : twins) {
    if (pair.half->count() > kSmallCount) pair.half->release(std::make_shared<Narrowed>(pair.wide));
  }
}

}  // namespace weft
