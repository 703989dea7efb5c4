// Operators compute float16 in float32, and would each convert on the way in and out. This converts once at the edge
// of each connected region instead, which also lets the float32 fusions apply.
#include <algorithm>
#include <unordered_map>

#include "graph/algorithms.h"
#include "ops/invoke.h"
#include "passes/graph_passes.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

constexpr DType kHalf = DType::kFloat16;
constexpr DType kWide = DType::kFloat32;

// It computes nothing, so it joins a region only to carry its values. A lookup in a table of weights stays in float16.
bool is_mover(const Node& node) {
  return has_trait(node, kMovesData) && node.attributes.get_string("reduction", "none") == "none";
}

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

// The float32 form of a float16 value.
struct Wide {
  enum class Origin : uint8_t {
    kHalf,    // Only the float16 value, so both hold the same.
    kRegion,  // An operator that now computes in float32.
    kCast,    // What one of the model's own Casts to float16 reads, perhaps moved about.
  };
  Origin origin = Origin::kHalf;
  ValueId value = kNoId;    // Made when it is first read,
  ValueId rounded = kNoId;  // as is this, which has float16's precision and float32's range.
};

class Widener {
 public:
  Widener(Graph& graph, TwinTable& twins) : graph_(graph), twins_(twins), wide_(graph.value_limit()) {}

  void run() {
    for (const NodeId id : topological_order(graph_)) {
      if (graph_.node(id).op == "Cast") {
        visit_cast(id);
      } else if (belongs(graph_.node(id))) {
        widen(id);
      }
    }
    if (!changed_) return;
    remove_no_ops(graph_);
    remove_dead_code(graph_);
  }

 private:
  bool is_half(ValueId id) const {
    const ValueType& type = type_of(graph_, id);
    return type.dtype == kHalf && type.kind == ValueKind::kTensor && !type.optional;
  }

  bool comes_from(ValueId id, Wide::Origin origin) const { return is_half(id) && wide_[id].origin == origin; }
  // Its float32 form may hold what float16 cannot.
  bool is_unrounded(ValueId id) const { return is_half(id) && wide_[id].origin != Wide::Origin::kHalf; }

  // A Cast of what another Cast has just narrowed reads the float16 value, since rounding is what the pair is for.
  void visit_cast(NodeId id) {
    const ValueId input = graph_.node(id).input(0);
    const ValueId output = graph_.node(id).output();
    if (is_half(output) && !is_half(input)) {
      const bool is_typed = type_of(graph_, input).dtype != DType::kUnknown;
      if (is_typed && !graph_.value(output).kept) wide_[output].origin = Wide::Origin::kCast;
    } else if (comes_from(input, Wide::Origin::kRegion) && type_of(graph_, output).dtype != DType::kUnknown) {
      graph_.set_input(id, 0, type_of(graph_, output).dtype == kWide ? wide_input(input) : rounded_input(input));
    }
  }

  bool belongs(const Node& node) const {
    std::vector<ValueId> halves = node.inputs;
    std::erase_if(halves, [&](ValueId input) { return !is_half(input); });
    if (halves.empty() || has_subgraphs(node) || has_trait(node, kReadsEncoding) || !gains_by_joining(node, halves))
      return false;

    std::vector<Operand> inputs = operands_of(graph_, node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Operand& input = inputs[i];
      if (input.present && input.type.dtype == DType::kUnknown) return false;
      if (!is_half(node.inputs[i]) || keeps_cache(node, i)) continue;
      input.type.dtype = kWide;
      input.tensor = nullptr;
    }
    return outputs_follow(node, inputs);
  }

  bool gains_by_joining(const Node& node, std::span<const ValueId> halves) const {
    const auto is_weight = [&](ValueId id) { return graph_.constant(id) != nullptr; };
    const auto is_small = [&](ValueId id) { return is_weight(id) && graph_.constant(id)->count() <= kSmallCount; };
    const auto is_at_hand = [&](ValueId id) {
      return is_small(id) || (!is_weight(id) && (is_unrounded(id) || wide_[id].value != kNoId));
    };
    const bool reads_unrounded = std::ranges::any_of(halves, [&](ValueId id) { return is_unrounded(id); });
    if (!is_half(node.output())) return reads_unrounded;
    // A draw is in its type's range, and rounding it later could take it out of its interval.
    if (has_trait(node, kRandom)) return reads_unrounded && node.op == "Dropout";
    if (!is_mover(node)) return !std::ranges::all_of(halves, is_weight) || std::ranges::all_of(halves, is_small);
    if (std::ranges::all_of(halves, is_at_hand)) return !std::ranges::all_of(halves, is_weight);
    // A cache that comes in and goes out as float16 would be converted whole, twice, for each new row.
    return reads_unrounded && !graph_.is_exposed(node.output());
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
      if (output == kNoId || (outputs[i].dtype == kHalf && keeps_caches(node))) continue;
      if (outputs[i].dtype != (is_half(output) ? kWide : type_of(graph_, output).dtype)) return false;
    }
    return true;
  }

  // A KV cache that comes in as float16 stays so, if the operator can read that, and so does the longer one that it
  // gives.
  bool keeps_caches(const Node& node) const {
    bool has_any = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoId || !keeps_type(require_op(node.op), i)) continue;
      if (!is_half(node.inputs[i]) || is_unrounded(node.inputs[i])) return false;
      has_any = true;
    }
    return has_any;
  }
  bool keeps_cache(const Node& node, size_t input) const {
    return keeps_type(require_op(node.op), input) && keeps_caches(node);
  }

  std::vector<ValueType> output_types(const Node& node) const {
    std::vector<ValueType> types(node.outputs.size());
    infer_op(require_op(node.op), node.attributes, operands_of(graph_, node), types);
    return types;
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
    ValueId& wide = wide_[half].value;
    if (wide != kNoId) return wide;
    if (const Tensor* tensor = graph_.constant(half)) {
      const std::shared_ptr<Constant>& constant = graph_.value(half).constant;
      Twins& twins = twins_[constant.get()];
      if (!twins.half) twins = {constant, std::make_shared<Constant>(convert_fast(*tensor, kWide))};
      graph_.set_unfeedable(half);
      return wide = graph_.add_constant(twins.wide);
    }
    ValueId source = half;
    if (comes_from(half, Wide::Origin::kCast)) {
      source = graph_.node(graph_.value(half).producer).input(0);
      graph_.set_unfeedable(half);
      if (type_of(graph_, source).dtype == kWide) return wide = source;
    }
    wide = add_wide_value(half);
    add_cast(source, wide);
    return wide;
  }

  ValueId rounded_input(ValueId half) {
    if (!is_unrounded(half)) return wide_input(half);
    ValueId& rounded = wide_[half].rounded;
    if (rounded == kNoId) rounded = emit_typed(graph_, "weft.RoundToHalfPrecision", {wide_input(half)});
    return rounded;
  }

  // Each float16 output lives on behind a Cast, which is dead code unless something outside the region reads it.
  void widen(NodeId id) {
    Node node = graph_.node(id);
    node.name = node_label(graph_, graph_.node(id));
    const std::vector<ValueId> outputs = node.outputs;
    const auto reads = [&](Wide::Origin origin) {
      return std::ranges::any_of(node.inputs, [&](ValueId input) { return comes_from(input, origin); });
    };
    const bool moves_a_cast = is_mover(node) && reads(Wide::Origin::kCast) && !reads(Wide::Origin::kRegion);
    // A step function gets the precision that the model specifies, and so does an operator whose result is not
    // float16, such as a comparison.
    const bool steps = is_half(node.output()) ? has_trait(node, kStepwise) : !has_trait(node, kReadsOnlyShape);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      ValueId& input = node.inputs[i];
      if (is_half(input) && !keeps_cache(graph_.node(id), i)) input = steps ? rounded_input(input) : wide_input(input);
    }
    const std::vector<ValueType> types = keeps_caches(graph_.node(id)) ? output_types(node) : std::vector<ValueType>();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_half(outputs[i]) && (types.empty() || types[i].dtype != kHalf))
        node.outputs[i] = add_wide_value(outputs[i]);
    }
    graph_.replace_node(id, std::move(node));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ValueId wide = graph_.node(id).outputs[i];
      if (wide == outputs[i]) continue;
      add_cast(wide, outputs[i]);
      if (graph_.value(outputs[i]).kept) continue;
      graph_.set_unfeedable(outputs[i]);
      wide_[outputs[i]] = {.origin = moves_a_cast ? Wide::Origin::kCast : Wide::Origin::kRegion, .value = wide};
    }
    changed_ = true;
  }

  Graph& graph_;
  TwinTable& twins_;
  std::vector<Wide> wide_;  // By float16 value.
  bool changed_ = false;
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
