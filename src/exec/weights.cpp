#include "exec/weights.h"

#include "graph/algorithms.h"
#include "ops/invoke.h"
#include "ops/packed_source.h"

namespace weft {
namespace {

// Smaller constants stay at hand, and their packed forms are not worth a search.
constexpr size_t kLeastSharedElements = 64;

Constant* fixed_constant(const Graph& graph, ValueId id) {
  return id != kNoId && !graph.value(id).kept ? graph.value(id).constant.get() : nullptr;
}

bool packs_alike(const OpDef& a, const OpDef& b) {
  return &a == &b || (has_trait(a, kSharesPacking) && a.pack == b.pack);
}

// What a reader or another program has packed already, if this node can use it.
PackedWeights find_packed(const Graph& graph, const Node& node, const OpDef& op) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Constant* constant = fixed_constant(graph, node.inputs[i]);
    const auto* source = constant != nullptr ? dynamic_cast<const PackedSource*>(constant->source()) : nullptr;
    if (source != nullptr && source->input == i && source->packed->serves(op, node.attributes)) {
      return {source->packed, uint32_t{1} << i};
    }
  }
  return {};
}

PackedWeights run_pack(const Graph& graph, const Node& node, const OpDef& op, uint32_t present) {
  std::vector<Tensor> constants(node.inputs.size());
  std::vector<Operand> operands(node.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNoId) continue;
    operands[i] = {.present = true, .type = graph.value(node.inputs[i]).type};
    if (const Constant* constant = fixed_constant(graph, node.inputs[i])) {
      constants[i] = constant->tensor();
      operands[i].tensor = &constants[i];
    }
  }
  try {
    std::vector<ValueType> outputs(node.outputs.size());
    infer_op(op, node.attributes, operands, outputs);
    for (Tensor& constant : constants) {
      if (constant) constant = convert_fast(constant, widened(op, constant.dtype()));
    }
    PackContext ctx(op, node.attributes, constants, present);
    op.pack(ctx);
    return {ctx.take_packed(), ctx.replaced()};
  } catch (const Error& error) {
    // The node may be in a branch that never runs. If it does run, it fails then, for the same reason.
    if (error.code == ErrorCode::kOutOfMemory || error.code == ErrorCode::kAborted) throw;
    return {};
  }
}

}  // namespace

WeightPacker::WeightPacker(const Graph& root) {
  for_each_graph(root, [&](const Graph& graph) {
    for (ValueId id = 0; id < graph.value_limit(); ++id) {
      if (!graph.has_value(id) || !graph.value(id).constant) continue;
      const GraphValue& value = graph.value(id);
      usage_[value.constant.get()].plain_readers += value.consumers.size() + (graph.is_exposed(id) ? 1 : 0);
    }
  });
}

PackedWeights WeightPacker::find_or_pack(const Graph& graph, const Node& node, const OpDef& op) {
  Earlier wanted = {.node = &node, .op = &op, .present = 0};
  const Constant* largest = nullptr;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Constant* constant = fixed_constant(graph, node.inputs[i]);
    wanted.constants.push_back(constant);
    if (i < 32 && node.inputs[i] != kNoId) wanted.present |= uint32_t{1} << i;
    if (constant != nullptr && (largest == nullptr || constant->count() > largest->count())) largest = constant;
  }
  if (largest == nullptr || largest->count() < kLeastSharedElements) return run_pack(graph, node, op, wanted.present);

  constexpr size_t kMostRemembered = 16;
  std::vector<Earlier>& packs = usage_[largest].packs;
  for (const Earlier& earlier : packs) {
    if (earlier.constants == wanted.constants && earlier.present == wanted.present && packs_alike(*earlier.op, op) &&
        earlier.node->attributes == node.attributes) {
      return earlier.weights;
    }
  }
  wanted.weights = run_pack(graph, node, op, wanted.present);
  if (wanted.weights.packed && packs.size() < kMostRemembered) packs.push_back(wanted);
  return wanted.weights;
}

PackedWeights WeightPacker::pack(const Graph& graph, const Node& node, const OpDef& op) {
  if (op.pack == nullptr) return {};
  PackedWeights weights = find_packed(graph, node, op);
  if (!weights.packed) weights = find_or_pack(graph, node, op);
  adopt(graph, node, weights);
  return weights;
}

void WeightPacker::adopt(const Graph& graph, const Node& node, const PackedWeights& weights) {
  for (size_t i = 0; i < node.inputs.size() && i < 32; ++i) {
    if ((weights.replaced >> i & 1) == 0) continue;
    Constant* constant = fixed_constant(graph, node.inputs[i]);
    if (--usage_[constant].plain_readers == 0 && constant->count() >= kLeastSharedElements) {
      constant->release(std::make_shared<PackedSource>(weights.packed, i, constant->dtype()));
    }
  }
}

}  // namespace weft
