#include "passes/narrow/choices.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "decoders/recipe.h"
#include "graph/algorithms.h"
#include "ops/linear/layers.h"
#include "passes/rewrite/rewrite.h"

namespace weft {
namespace {

// Smaller weights, such as biases and norms, save little and are the most sensitive.
constexpr size_t kLeastElements = 4096;
constexpr size_t kBlock = 32;
// An error in a table stays with its own token, so longer blocks will do.
constexpr size_t kTableBlock = 64;
// A model in int4 has up to so many bits for each weight, scales included.
constexpr double kMeanBits = 5.25;

// From the most sensitive to the least.
enum class Role : uint8_t { kOutput, kOther, kScores };

struct Candidate : NarrowChoice {
  std::string reader;
  Role role = Role::kOther;
  bool has_channels = true;
  bool is_fixed = false;  // By a rule, or because it is a graph's output.
};

bool reads_weight(const Graph& graph, const Node& node) {
  const Work work = require_op(node.op).work;
  return work != Work::kPerElement && std::ranges::any_of(node.inputs, [&](ValueId id) {
           return id != kNoId && graph.value(id).constant && graph.value(id).constant->count() >= kLeastElements;
         });
}

// By where a product's result goes before it meets another weight.
Role role_of(const Graph& graph, const Node& product) {
  constexpr size_t kStepsToOutput = 3, kStepsToSoftmax = 10;
  std::vector<ValueId> values = {product.output()};
  for (size_t step = 0; step < kStepsToSoftmax; ++step) {
    for (const ValueId id : std::exchange(values, {})) {
      if (id == kNoId) continue;
      const bool is_logits = graph.is_exposed(id) && type_of(graph, id).shape.rank() < 4;
      if (step < kStepsToOutput && is_logits) return Role::kOutput;
      for (const NodeId reader : graph.value(id).consumers) {
        const Node& node = graph.node(reader);
        if (node.op == "Softmax" && step >= kStepsToOutput) return Role::kScores;
        const bool goes_on = !reads_weight(graph, node) && !has_trait(node, kReadsOnlyShape);
        if (goes_on && !std::ranges::contains(values, node.output())) values.push_back(node.output());
      }
    }
  }
  return Role::kOther;
}

void note_readers(const Graph& graph, ValueId id, Candidate& weight) {
  const size_t rank = weight.constant->shape().rank();
  weight.is_fixed |= graph.is_exposed(id);
  for (const NodeId reader : graph.value(id).consumers) {
    const Node& node = graph.node(reader);
    const OpDef& op = require_op(node.op);
    const auto index = static_cast<size_t>(std::ranges::find(node.inputs, id) - node.inputs.begin());
    if (index == node.inputs.size()) continue;
    const bool is_matrix_of_layer = is_layer(node) && index == kLayerWeights && rank == 2;
    const std::optional<size_t> axis = is_matrix_of_layer ? 0
                                       : rank >= 2 && op.weight_channel_axis != nullptr
                                           ? op.weight_channel_axis(node.attributes, index, rank)
                                           : std::nullopt;
    weight.has_channels &= axis.has_value();
    weight.channel_axis = axis.value_or(0);
    weight.is_read_by_layers &= is_matrix_of_layer;
    weight.is_table |= op.work == Work::kLookup;
    if (op.work != Work::kLookup && weight.role != Role::kOutput) weight.role = role_of(graph, node);
    weight.reader = node.name;
  }
}

std::vector<Candidate> find_candidates(const Graph& root) {
  std::vector<Candidate> found;
  std::unordered_map<const Constant*, size_t> places;
  for_each_graph(root, [&](const Graph& graph) {
    for (ValueId id = 0; id < graph.value_limit(); ++id) {
      const Constant* constant = graph.has_value(id) ? graph.value(id).constant.get() : nullptr;
      if (constant == nullptr || constant->count() < kLeastElements || !is_used(graph, id)) continue;
      if (!is_in(constant->dtype(), kHalfTypes | types(DType::kFloat32))) continue;
      const auto [entry, is_new] = places.try_emplace(constant, found.size());
      if (is_new)
        found.push_back(
            {{.constant = graph.value(id).constant, .name = graph.value(id).name, .is_read_by_layers = true}});
      note_readers(graph, id, found[entry->second]);
    }
  });
  std::erase_if(found, [](const Candidate& weight) {
    return weight.is_fixed || (weight.constant->dtype() == DType::kBfloat16 && !weight.is_read_by_layers);
  });
  return found;
}

decoders::MatrixSizes sizes_of(std::span<const Candidate> weights) {
  decoders::MatrixSizes sizes;
  for (const Candidate& weight : weights) {
    const Shape& shape = weight.constant->shape();
    if (weight.role == Role::kOutput) sizes.output = shape.product();
    if (decoders::Recipe::is_value(weight.name)) sizes.value = shape.product();
    if (!decoders::Recipe::is_down(weight.name)) continue;
    sizes.down = shape.product();
    sizes.hidden_size = shape[0];
    ++sizes.layers;
  }
  return sizes;
}

void set_grid(Candidate& weight) {
  const Shape& shape = weight.constant->shape();
  if (weight.type == DType::kInt4 && shape.rank() != 2) weight.type = DType::kInt8;
  const size_t length = weight.constant->count() / shape.size(static_cast<int64_t>(weight.channel_axis));
  const bool is_half = weight.constant->dtype() == DType::kFloat16;
  const bool is_only_table = weight.is_table && weight.role != Role::kOutput && length % kTableBlock == 0;
  weight.grid = weight.type == DType::kInt8 ? kernels::Grid{.bits = 8, .block = length, .has_half_scales = is_half}
                                            : kernels::Grid{.bits = 4,
                                                            .block = is_only_table ? kTableBlock : kBlock,
                                                            .has_zero_points = true,
                                                            .has_half_scales = true};
}

double bits_in(const Candidate& weight) {
  constexpr double kBitsForBlock = 16 + 4;
  return static_cast<double>(weight.constant->count()) *
         (static_cast<double>(weight.grid.bits) + kBitsForBlock / static_cast<double>(weight.grid.block));
}

// Gives int8 to as many of the sensitive matrices as the mean allows. Each adds about as much to the error, so the
// small ones come first, and then the late ones, whose errors no later layer evens out.
void spend_spare_bits(std::span<Candidate> weights) {
  std::vector<Candidate*> matrices;
  double spare = 0;
  for (size_t i = weights.size(); i-- > 0;) {
    Candidate& weight = weights[i];
    if (weight.type != DType::kInt4 || weight.is_read_by_layers || weight.is_fixed) continue;
    spare += kMeanBits * static_cast<double>(weight.constant->count()) - bits_in(weight);
    if (!weight.is_table || weight.role == Role::kOutput) matrices.push_back(&weight);
  }
  std::ranges::stable_sort(matrices, {},
                           [](const Candidate* weight) { return std::pair(weight->role, weight->constant->count()); });
  for (Candidate* weight : matrices) {
    Candidate wide = *weight;
    wide.type = DType::kInt8;
    set_grid(wide);
    const double cost = bits_in(wide) - bits_in(*weight);
    if (cost > spare) continue;
    spare -= cost;
    *weight = std::move(wide);
  }
}

}  // namespace

std::vector<NarrowChoice> choose_narrow_forms(const Graph& graph, const Narrowing& narrowing) {
  std::vector<Candidate> weights = find_candidates(graph);
  const decoders::Recipe recipe(narrowing, sizes_of(weights));
  NarrowingRules rules(narrowing);
  for (Candidate& weight : weights) {
    const std::optional<DType> ruled = rules.type_for(weight.name, weight.reader);
    weight.is_fixed = ruled.has_value();
    weight.type = ruled.value_or(narrowing.type);
    if (weight.type == DType::kFloat16) {
      if (weight.constant->dtype() != DType::kFloat32) weight.type = DType::kUnknown;
    } else if (!weight.has_channels ||
               (weight.is_read_by_layers && weight.constant->shape().size(1) % kernels::kGgmlGroup != 0)) {
      weight.type = DType::kUnknown;
    } else if (weight.is_read_by_layers) {
      weight.ggml_type =
          ruled ? &decoders::plain_type(*ruled) : &recipe.type_for(weight.name, weight.role == Role::kOutput);
      weight.grid = kernels::grid_of(*weight.ggml_type);
    } else {
      set_grid(weight);
    }
  }
  rules.require_all_matched();
  std::erase_if(weights, [](const Candidate& weight) { return weight.type == DType::kUnknown; });
  spend_spare_bits(weights);
  return {weights.begin(), weights.end()};
}

}  // namespace weft
