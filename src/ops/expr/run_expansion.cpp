// The call becomes a graph of one node, whose expansion is kept as a list of steps. Running each operator as `expand`
// names it would compute results that nothing needs, and hold every one of them to the end.
#include "ops/expr/run_expansion.h"

#include <algorithm>
#include <memory>

#include "ops/expr/builder_scope.h"
#include "ops/expr/expansion.h"
#include "ops/invoke.h"
#include "ops/nodes.h"

namespace weft::expr {
namespace {

// Expanding takes longer than a small call, so this many of the latest expansions are kept.
constexpr size_t kMostKept = 32;

// All unknown for an omitted input.
ValueType input_type(const RunContext& ctx, size_t index) {
  return ctx.has_input(index) ? ValueType::tensor(ctx.input(index).dtype(), ctx.input(index).shape()) : ValueType();
}

// An operator's expansion for some attributes and input types.
class ExpandedCall {
 public:
  explicit ExpandedCall(const RunContext& ctx) : call_{.op = ctx.op().name, .attributes = ctx.attributes()} {
    Graph graph;
    for (size_t i = 0; i < ctx.input_count(); ++i) {
      input_types_.push_back(input_type(ctx, i));
      call_.inputs.push_back(ctx.has_input(i) ? graph.add_value({}, input_types_[i]) : kNoId);
    }
    for (size_t i = 0; i < ctx.output_count(); ++i) call_.outputs.push_back(graph.add_value({}, ctx.output_type(i)));
    const InferringScope scope(graph);
    expand_node(graph.add_node(call_));
    keep_needed(graph);
  }

  bool fits(const RunContext& ctx) const {
    if (call_.op != ctx.op().name || call_.inputs.size() != ctx.input_count() ||
        call_.outputs.size() != ctx.output_count()) {
      return false;
    }
    for (size_t i = 0; i < input_types_.size(); ++i) {
      if (input_types_[i] != input_type(ctx, i)) return false;
    }
    return call_.attributes == ctx.attributes();
  }

  void run(RunContext& ctx, RunState& state) const {
    std::vector<Value> values(reads_.size());
    for (size_t i = 0; i < ctx.input_count(); ++i) {
      if (ctx.has_input(i)) values[call_.inputs[i]] = std::move(ctx.input_value(i));
    }
    for (const Literal& literal : literals_) {
      Tensor tensor(literal.dtype, literal.shape);
      std::ranges::copy(literal.bytes, tensor.data());
      values[literal.id] = std::move(tensor);
    }
    // The last reader gets the only reference, and so may work in place.
    std::vector<int32_t> reads_left = reads_;
    const auto read = [&](ValueId id) -> Value {
      if (id == kNoId) return {};
      if (--reads_left[id] > 0) return values[id];
      return std::move(values[id]);
    };
    Invoker invoker;
    std::vector<Value> inputs, outputs;
    for (const auto& [op, node] : steps_) {
      for (const ValueId input : node.inputs) inputs.push_back(read(input));
      outputs.resize(node.outputs.size());
      invoker.invoke(*op, node.attributes, inputs, outputs, nullptr, state);
      inputs.clear();
      for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]] = std::move(outputs[i]);
    }
    for (size_t i = 0; i < ctx.output_count(); ++i) ctx.set_output(i, read(call_.outputs[i]));
  }

 private:
  struct Step {
    const OpDef* op;
    Node node;
  };
  // A small numeric constant. It is not a Tensor, since none may outlive the models and handles that were disposed of.
  struct Literal {
    ValueId id;
    DType dtype;
    Shape shape;
    std::vector<std::byte> bytes;
  };

  // In an expansion, each node comes before its readers.
  void keep_needed(Graph& graph) {
    reads_.resize(graph.value_limit());
    for (const ValueId output : call_.outputs) ++reads_[output];
    for (NodeId id = graph.node_limit(); id-- > 0;) {
      const auto is_read = [&](ValueId output) { return reads_[output] > 0; };
      if (!graph.has_node(id) || std::ranges::none_of(graph.node(id).outputs, is_read)) continue;
      steps_.push_back({&require_op(graph.node(id).op), graph.remove_node(id)});
      for (const ValueId input : steps_.back().node.inputs) {
        if (input != kNoId) ++reads_[input];
      }
    }
    std::ranges::reverse(steps_);
    for (ValueId id = 0; id < graph.value_limit(); ++id) {
      const Tensor* tensor = reads_[id] > 0 ? graph.constant(id) : nullptr;
      if (tensor == nullptr) continue;
      const std::byte* first = tensor->data();
      literals_.push_back({id, tensor->dtype(), tensor->shape(), {first, first + tensor->bytes()}});
    }
  }

  Node call_;
  std::vector<ValueType> input_types_;
  std::vector<Literal> literals_;
  std::vector<Step> steps_;
  std::vector<int32_t> reads_;  // Of each value. An output of the call counts as a reader.
};

// Shared, because a step may itself be computed from its expansion, which could push the running one out.
std::shared_ptr<const ExpandedCall> expansion_for(const RunContext& ctx) {
  static std::vector<std::shared_ptr<const ExpandedCall>> kept;
  for (const auto& call : kept) {
    if (call->fits(ctx)) return call;
  }
  auto call = std::make_shared<const ExpandedCall>(ctx);
  if (kept.size() == kMostKept) kept.erase(kept.begin());
  kept.push_back(call);
  return call;
}

}  // namespace

void run_expansion(RunContext& ctx, RunState& state) { expansion_for(ctx)->run(ctx, state); }

}  // namespace weft::expr
